"""What a database must provide. Everything above this is the same on SQLite and PostgreSQL."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar

import sqlalchemy as sa

from store.db.records import Row
from store.errors import StoreError, Unavailable

LOCK_WAIT_SECONDS = 2


class Session(ABC):
    """The blocking side of a `Connection`, used only on its thread."""

    dialect: ClassVar[sa.Dialect]

    @abstractmethod
    def run(self, sql: str, parameters: Mapping[str, Any]) -> list[Row]: ...

    @abstractmethod
    def begin_write(self) -> None:
        """Start a transaction that holds the database's one write lock."""

    @abstractmethod
    def begin_snapshot(self) -> None: ...

    @abstractmethod
    def commit(self) -> None:
        """Sync to disk, and let other processes know."""

    @abstractmethod
    def rollback(self) -> None: ...

    @abstractmethod
    def load(self, table: sa.Table, keys: Sequence[Row]) -> list[Row]: ...

    @abstractmethod
    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def delete(self, table: sa.Table, keys: Sequence[Row]) -> None: ...


class Connection(ABC):
    """A session on a thread of its own, so that the event loop never waits for the database.

    A whole function crosses to that thread at once: the trip costs more than most statements.
    """

    async def call[T](self, function: Callable[[Session], T], longest_wait: float = math.inf) -> T:
        """Run `function` after those ahead of it, unless they take over `longest_wait` seconds."""
        deadline = time.monotonic() + longest_wait

        def unless_late(session: Session) -> T:
            if time.monotonic() > deadline:
                raise Unavailable("the database is not keeping up")
            return function(session)

        try:
            return await self._submit(unless_late)
        except Exception as error:
            if failure := self._classify(error):
                raise failure from error
            raise

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def _submit[T](self, function: Callable[[Session], T]) -> Awaitable[T]: ...

    @abstractmethod
    def _classify(self, error: Exception) -> StoreError | None:
        """`Unavailable` or `StatementFailed`. None for a value that the database rejects, and
        for an error that is not the driver's."""


class Backend(ABC):
    location: str
    """Where the data is, with no password."""

    write_lock: ClassVar[str]
    """The statement that takes the write lock."""

    readers: ClassVar[int]
    """How many connections serve `Store.read`."""

    @abstractmethod
    async def connect(self, *, writes: bool = False) -> Connection: ...

    @abstractmethod
    def engine(self) -> sa.Engine:
        """For Alembic."""

    @abstractmethod
    async def watch(self, on_commit: Callable[[], None]) -> None:
        """Report other processes' commits, for ever. Marks the database as being served."""

    @abstractmethod
    async def is_served(self) -> bool: ...

    @abstractmethod
    def check_fitness(self, session: Session, *, will_write: bool) -> None:
        """Raises `Invalid` for a database that is set up in a way that cannot work."""

    @abstractmethod
    def schema_revision(self, session: Session) -> str | None: ...
