"""What a function handed to `Store.read` or `Store.write` works with."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from sqlmodel import SQLModel

from store.backend import Session
from store.records import LAYOUTS, R, Row
from store.sql import Statement, compiled
from store.tables import ONLY_ROW, Ledger
from store.vocabulary import Priority, Source, WorkKind


class Reader:
    def __init__(self, session: Session) -> None:
        self.session = session

    def rows(self, statement: Statement, /, **parameters: Any) -> list[Row]:
        sql, defaults = compiled(statement, self.session.dialect)
        return self.session.run(sql, defaults | parameters)

    def column(self, statement: Statement, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **parameters)]

    def records(self, kind: type[R], statement: Statement, /, **parameters: Any) -> list[R]:
        return list(map(LAYOUTS[kind].from_row, self.rows(statement, **parameters)))

    def first(self, kind: type[R], statement: Statement, /, **parameters: Any) -> R | None:
        return next(iter(self.records(kind, statement, **parameters)), None)

    def get(self, kind: type[R], key: Any) -> R | None:
        """By primary key: a value, or a tuple where the key has several columns."""
        return next(iter(self._load(kind, [key])), None)

    def one(self, kind: type[R], key: Any) -> R:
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

    def _load(self, kind: type[R], keys: Iterable[Any]) -> list[R]:
        layout = LAYOUTS[kind]
        return list(map(layout.from_row, self.session.load(layout.table, _as_rows(keys))))


class Cause(Struct, frozen=True):
    """Where the facts being applied came from."""

    source: Source = "reconcile"
    delivery_id: str | None = None
    # For a delivery that is applied late: when GitHub sent it.
    sent_at: float | None = None
    # For a read: the ledger's serial when it began. A row with a later revision outranks it.
    ticket: int | None = None
    priority: int = Priority.ASKED


class Transaction(Reader):
    """Holds the write lock. Rows are read once and written together, so a group costs little
    more than its first member."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.now = time.time()
        self.cause = Cause()
        self.asked: list[tuple[WorkKind, int]] = []
        self._known: defaultdict[type[Any], dict[Any, Any]] = defaultdict(dict)
        self._changed: defaultdict[type[Any], dict[Any, Any]] = defaultdict(dict)
        self._added: defaultdict[type[Any], list[Any]] = defaultdict(list)
        self.ledger = self.one(Ledger, ONLY_ROW)

    def next_serial(self) -> int:
        self.ledger.serial += 1
        return self.ledger.serial

    def get(self, kind: type[R], key: Any) -> R | None:
        known: dict[Any, R | None] = self._known[kind]
        if key not in known:
            self.preload(kind, [key])
        return known[key]

    def preload(self, kind: type[R], keys: Iterable[Any]) -> None:
        """Fetch in one go what `get` is about to be asked for."""
        known = self._known[kind]
        if missing := {key: None for key in keys if key not in known}:
            key_of = LAYOUTS[kind].key
            known |= missing | {key_of(found): found for found in self._load(kind, missing)}

    def put(self, record: SQLModel) -> None:
        kind = type(record)
        key = LAYOUTS[kind].key(record)
        self._known[kind][key] = self._changed[kind][key] = record

    def append(self, record: SQLModel) -> None:
        """Add a row that is new and will not be read back or changed in this transaction."""
        self._added[type(record)].append(record)

    def delete(self, record: SQLModel) -> None:
        kind = type(record)
        key = LAYOUTS[kind].key(record)
        self._known[kind][key] = self._changed[kind][key] = None

    def rows(self, statement: Statement, /, **parameters: Any) -> list[Row]:
        self.flush()
        return super().rows(statement, **parameters)

    def records(self, kind: type[R], statement: Statement, /, **parameters: Any) -> list[R]:
        # One object for each row, or a change made through a twin would be lost.
        known, key_of = self._known[kind], LAYOUTS[kind].key
        found = super().records(kind, statement, **parameters)
        return [known.setdefault(key_of(record), record) for record in found]

    def change_many(self, kind: type[R], statement: Statement, /, **parameters: Any) -> None:
        """Run an UPDATE or DELETE. Records of that kind fetched earlier are then out of date."""
        self.rows(statement, **parameters)
        self.forget(kind)

    def forget(self, *kinds: type[SQLModel]) -> None:
        """Write out and let go of such records, so that a long transaction stays small."""
        self.flush()
        for kind in kinds:
            self._known[kind].clear()

    def delete_keys(self, kind: type[R], keys: Sequence[Row]) -> None:
        """For rows that this transaction has not fetched."""
        self.session.delete(LAYOUTS[kind].table, keys)

    def flush(self) -> None:
        for kind, records in self._added.items():
            layout = LAYOUTS[kind]
            self.session.insert(layout.table, list(map(layout.to_row, records)))
        for kind, changed in self._changed.items():
            layout = LAYOUTS[kind]
            if gone := [key for key, record in changed.items() if record is None]:
                self.session.delete(layout.table, _as_rows(gone))
            if kept := [layout.to_row(record) for record in changed.values() if record is not None]:
                self.session.upsert(layout.table, kept)
        self._added.clear()
        self._changed.clear()

    def commit(self) -> None:
        self.put(self.ledger)
        self.flush()
        self.session.commit()


def _as_rows(keys: Iterable[Any]) -> list[Row]:
    return [key if isinstance(key, tuple) else (key,) for key in keys]
