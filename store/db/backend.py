"""What a database must provide. Everything above this is the same on SQLite and PostgreSQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from store.db.records import Row

T = TypeVar("T")

LOCK_WAIT_SECONDS = 2


class Session(ABC):
    """One connection, used only from its own thread."""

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


class Lane(ABC):
    """A thread with a session. A whole function crosses over at once, not each statement."""

    @abstractmethod
    async def call(self, function: Callable[[Session], T]) -> T:
        """Raises `Unavailable` when the database is at fault, rather than the function."""

    @abstractmethod
    async def close(self) -> None: ...


class Backend(ABC):
    location: str
    """Where the data is, with no password."""

    write_lock: ClassVar[str]
    quick_readers: ClassVar[int]

    @abstractmethod
    async def open_lane(self, *, writes: bool = False) -> Lane: ...

    @abstractmethod
    def engine(self) -> sa.Engine:
        """For Alembic."""

    @abstractmethod
    async def watch(self, on_commit: Callable[[], None]) -> None:
        """Report other processes' commits, for ever. Marks the database as being served."""

    @abstractmethod
    async def is_served(self) -> bool: ...

    @abstractmethod
    def schema_revision(self, session: Session) -> str | None: ...
