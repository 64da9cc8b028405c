"""What a function handed to `Store.write` works with."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from sqlmodel import SQLModel

from store.db.backend import Session
from store.db.reader import Reader, as_rows
from store.db.records import LAYOUTS, Row
from store.db.sql import Statement
from store.tables import ONLY_ROW
from store.tables.feed import Actor, Ledger
from store.vocabulary import Priority, Source


class Cause(Struct, frozen=True):
    """Where the facts being applied came from."""

    source: Source = "reconcile"
    delivery_id: str | None = None
    # For a delivery that is applied late: when GitHub sent it.
    sent_at: float | None = None
    # For a read: the ledger's serial when it began. A row with a later revision outranks it.
    start_serial: int = 0
    priority: int = Priority.REQUESTED
    # For a delivery: who caused it.
    actor: Actor | None = None

    @property
    def is_read(self) -> bool:
        return self.start_serial > 0

    @property
    def is_webhook(self) -> bool:
        return self.source == "webhook"


class Transaction(Reader):
    """Holds the write lock. Rows are read once and written together, so a group costs little
    more than its first member."""

    def __init__(self, session: Session, now: float) -> None:
        super().__init__(session, now)
        self.cause = Cause()
        self.enqueued: list[tuple[str, int]] = []
        self._known: defaultdict[type[Any], dict[Any, Any]] = defaultdict(dict)
        self._changed: defaultdict[type[Any], dict[Any, Any]] = defaultdict(dict)
        self._added: defaultdict[type[Any], list[Any]] = defaultdict(list)
        self.ledger = self.one(Ledger, ONLY_ROW)

    def next_serial(self) -> int:
        self.ledger.serial += 1
        return self.ledger.serial

    def get[R: SQLModel](self, kind: type[R], key: Any) -> R | None:
        known: dict[Any, R | None] = self._known[kind]
        if key not in known:
            self.preload(kind, [key])
        return known[key]

    def preload[R: SQLModel](self, kind: type[R], keys: Iterable[Any]) -> None:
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

    def records[R: SQLModel](
        self, kind: type[R], statement: Statement, /, **parameters: Any
    ) -> list[R]:
        # One object for each row, or a change made through a twin would be lost.
        known, key_of = self._known[kind], LAYOUTS[kind].key
        found = super().records(kind, statement, **parameters)
        return [known.setdefault(key_of(record), record) for record in found]

    def change_many[R: SQLModel](
        self, kind: type[R], statement: Statement, /, **parameters: Any
    ) -> None:
        """Run an UPDATE or DELETE. Records of that kind fetched earlier are then out of date."""
        self.rows(statement, **parameters)
        self.forget(kind)

    def forget(self, *kinds: type[SQLModel]) -> None:
        """Write out and let go of such records, so that a long transaction stays small."""
        self.flush()
        for kind in kinds:
            self._known[kind].clear()

    def delete_keys[R: SQLModel](self, kind: type[R], keys: Sequence[Row]) -> None:
        """For rows that this transaction has not fetched."""
        self.session.delete(LAYOUTS[kind].table, keys)

    def flush(self) -> None:
        for kind, records in self._added.items():
            layout = LAYOUTS[kind]
            self.session.insert(layout.table, list(map(layout.to_row, records)))
        for kind, changed in self._changed.items():
            layout = LAYOUTS[kind]
            if gone := [key for key, record in changed.items() if record is None]:
                self.session.delete(layout.table, as_rows(gone))
            if kept := [layout.to_row(record) for record in changed.values() if record is not None]:
                self.session.upsert(layout.table, kept)
        self._added.clear()
        self._changed.clear()

    def commit(self) -> None:
        self.put(self.ledger)
        self.flush()
        self.session.commit()
