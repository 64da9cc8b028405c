"""SQLModel classes define the tables; their rows travel as plain structs.

ORM objects would cut the ingest rate to a third, so `@record` swaps each class for a struct
with the same fields. `table(Pull)` gives the SQLAlchemy table to build statements from.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from types import FunctionType
from typing import Any, NoReturn, cast

import msgspec
import sqlalchemy as sa
from msgspec.structs import astuple
from sqlmodel import SQLModel

type Row = Sequence[Any]

# GitHub's ids need 64 bits. SQLite's INTEGER has them, and only that name makes a row id.
INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


class Table(SQLModel):
    # Rows never pass through pydantic, so it need not build validators for them.
    model_config = {"arbitrary_types_allowed": True, "defer_build": True}


class JsonText(sa.Text):
    """A column that holds its field as JSON."""


class Layout[R: SQLModel]:
    """How one record type maps to rows of its table."""

    def __init__(self, model: type[R]) -> None:
        self.table = SQLModel.metadata.tables[str(model.__tablename__)]
        self.columns = tuple(self.table.columns.keys())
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
        row = astuple(record)  # type: ignore[arg-type]
        if not self._json_positions:
            return row
        values = list(row)
        for position in self._json_positions:
            if values[position] is not None:
                values[position] = msgspec.json.encode(values[position]).decode()
        return values


LAYOUTS: dict[type[Any], Layout[Any]] = {}


def record[R: SQLModel](model: type[R]) -> type[R]:
    layout = Layout(model)
    LAYOUTS[layout.struct] = layout
    return layout.struct


def table(record_type: type[SQLModel]) -> sa.Table:
    return LAYOUTS[record_type].table


class _RecordType(msgspec.StructMeta):
    """To a type checker a record is still a SQLModel. This says why it cannot be used as one."""

    def __getattribute__(cls, name: str) -> Any:
        # Otherwise `Pull.number == 1` would be plain False, and match no row.
        if name in super().__getattribute__("__struct_fields__"):
            raise AttributeError(f"{cls.__name__}.{name} is not a column; {_use_table(cls)}")
        return super().__getattribute__(name)

    def __clause_element__(cls) -> NoReturn:
        raise TypeError(f"{cls.__name__} is not a table; {_use_table(cls)}")


def _use_table(kind: type) -> str:
    return f"build statements from table({kind.__name__})"


class _ModelOnly:
    """Stands where a SQLModel has a method such as `model_dump`."""

    def __get__(self, record: object, kind: type) -> NoReturn:
        raise AttributeError(f"{kind.__name__} is a struct and not a model; use msgspec.structs")


def _struct_like(model: type[SQLModel]) -> type[msgspec.Struct]:
    fields = model.model_fields
    namespace: dict[str, Any] = {
        "__module__": model.__module__,
        "__annotations__": {name: field.annotation for name, field in fields.items()},
    }
    namespace |= {n: _ModelOnly() for n in dir(SQLModel) if n[0] != "_" and n not in fields}
    for name, member in vars(model).items():
        if isinstance(member, property | FunctionType) and not name.startswith("__"):
            namespace[name] = member
    for name, field in fields.items():
        if field.default_factory:
            namespace[name] = msgspec.field(default_factory=cast(Any, field.default_factory))
        elif not field.is_required():
            namespace[name] = field.default
    return cast(type[msgspec.Struct], _RecordType(model.__name__, (msgspec.Struct,), namespace))
