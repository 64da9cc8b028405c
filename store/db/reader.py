"""What a function handed to `Store.read` works with."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlmodel import SQLModel

from store.db.backend import Session
from store.db.records import LAYOUTS, Row
from store.db.sql import Statement, compiled


class Reader:
    def __init__(self, session: Session, now: float) -> None:
        self.session, self.now = session, now

    def rows(self, statement: Statement, /, **parameters: Any) -> list[Row]:
        query = compiled(statement, self.session.dialect)
        return self.session.run(query.sql, query.bind(parameters))

    def column(self, statement: Statement, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **parameters)]

    def records[R: SQLModel](
        self, kind: type[R], statement: Statement, /, **parameters: Any
    ) -> list[R]:
        layout = LAYOUTS[kind]
        if compiled(statement, self.session.dialect).columns != layout.columns:
            raise TypeError(f"the statement must select the columns of {layout.table}, in order")
        return list(map(layout.from_row, self.rows(statement, **parameters)))

    def first[R: SQLModel](
        self, kind: type[R], statement: Statement, /, **parameters: Any
    ) -> R | None:
        return next(iter(self.records(kind, statement, **parameters)), None)

    def get[R: SQLModel](self, kind: type[R], key: Any) -> R | None:
        """By primary key: a value, or a tuple where the key has several columns."""
        return next(iter(self._load(kind, [key])), None)

    def one[R: SQLModel](self, kind: type[R], key: Any) -> R:
        """Like `get`, for a row that another row refers to."""
        found = self.get(kind, key)
        assert found is not None, f"no {kind.__name__} has the key {key}"
        return found

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let several statements see one moment."""
        self.session.begin_snapshot()
        try:
            yield
        finally:
            self.session.rollback()

    def _load[R: SQLModel](self, kind: type[R], keys: Iterable[Any]) -> list[R]:
        layout = LAYOUTS[kind]
        return list(map(layout.from_row, self.session.load(layout.table, as_rows(keys))))


def as_rows(keys: Iterable[Any]) -> list[Row]:
    return [key if isinstance(key, tuple) else (key,) for key in keys]
