"""SQLModel classes define the tables; their rows travel as plain structs.

ORM objects would cut the ingest rate to a third, so `@record` swaps each class for a struct
with the same fields. `table(Pull)` gives the SQLAlchemy table to build statements from.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar, cast

import msgspec
import sqlalchemy as sa
from sqlmodel import SQLModel
from sqlmodel.main import SQLModelConfig  # type: ignore[attr-defined]

R = TypeVar("R", bound=SQLModel)
Row = Sequence[Any]

# GitHub's ids need 64 bits. SQLite's INTEGER has them, and only that name makes a row id.
INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Table(SQLModel):
    # Rows never pass through pydantic, so it need not build validators for them.
    model_config = SQLModelConfig(arbitrary_types_allowed=True, defer_build=True)


class JsonText(sa.Text):
    """A column that holds its field as JSON."""


class Layout(Generic[R]):
    """How one record type maps to rows of its table."""

    def __init__(self, model: type[R]) -> None:
        self.table = SQLModel.metadata.tables[str(model.__tablename__)]
        self.key: Callable[[R], Any] = attrgetter(*self.table.primary_key.columns.keys())
        self.struct = cast(type[R], _struct_like(model))
        self._decoders: list[tuple[int, Callable[[Any], Any]]] = []
        self._json_positions: list[int] = []
        for position, column in enumerate(self.table.columns):
            if isinstance(column.type, JsonText):
                annotation = model.model_fields[column.name].annotation
                self._decoders.append((position, msgspec.json.Decoder(annotation).decode))
                self._json_positions.append(position)
            elif isinstance(column.type, sa.Boolean):
                self._decoders.append((position, bool))
            elif isinstance(column.type, sa.Integer):
                column.type, column.autoincrement = INT64, False

    def from_row(self, row: Row) -> R:
        values = list(row)
        for position, decode in self._decoders:
            if values[position] is not None:
                values[position] = decode(values[position])
        return self.struct(*values)

    def to_row(self, record: R) -> Row:
        row = msgspec.structs.astuple(cast(msgspec.Struct, record))
        if not self._json_positions:
            return row
        values = list(row)
        for position in self._json_positions:
            if values[position] is not None:
                values[position] = msgspec.json.encode(values[position]).decode()
        return values


LAYOUTS: dict[type[Any], Layout[Any]] = {}


def record(model: type[R]) -> type[R]:
    layout = Layout(model)
    LAYOUTS[layout.struct] = layout
    return layout.struct


def table(record_type: type[SQLModel]) -> sa.Table:
    return LAYOUTS[record_type].table


def _struct_like(model: type[SQLModel]) -> type[msgspec.Struct]:
    fields = [
        (name, field.annotation) if field.is_required() else (name, field.annotation, field.default)
        for name, field in model.model_fields.items()
    ]
    return msgspec.defstruct(model.__name__, cast(Any, fields), module=model.__module__)
