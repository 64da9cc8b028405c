"""SQLite: one file in WAL mode, synced at every commit."""

import asyncio
import fcntl
import sqlite3
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import nan
from pathlib import Path
from typing import Any

import aiosqlite
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler

from store.db.backend import LOCK_WAIT_SECONDS, Backend, Connection, Session
from store.db.records import Row
from store.db.sql import param
from store.errors import StatementFailed, StoreError, Unavailable

WATCH_INTERVAL_SECONDS = 0.025
WRITE_LOCK = "BEGIN IMMEDIATE"
# Only the writer keeps its cache from one commit to the next, so only it gets a larger one.
WRITER_CACHE = "PRAGMA cache_size = -8000"
PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 67108864;
"""
OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class _CompilerWithHints(SQLiteCompiler):
    def get_from_hint_text(self, table: sa.FromClause, text: str | None) -> str | None:
        return text


class SqliteSession(Session):
    dialect = sqlite.dialect(paramstyle="named")
    dialect.statement_compiler = _CompilerWithHints

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def run(self, sql: str, parameters: Mapping[str, Any]) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def begin_write(self) -> None:
        self._connection.execute(WRITE_LOCK)

    def begin_snapshot(self) -> None:
        self._connection.execute("BEGIN")

    def commit(self) -> None:
        self._connection.commit()

    def rollback(self) -> None:
        self._connection.rollback()

    def load(self, table: sa.Table, keys: Sequence[Row]) -> list[Row]:
        select = _statements(table).select
        return [row for key in keys for row in self._connection.execute(select, key)]

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        self._connection.executemany(_statements(table).insert, map(_quick_to_bind, rows))

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        self._connection.executemany(_statements(table).upsert, map(_quick_to_bind, rows))

    def delete(self, table: sa.Table, keys: Sequence[Row]) -> None:
        self._connection.executemany(_statements(table).delete, keys)


def _quick_to_bind(row: Row) -> Row:
    """sqlite3 searches for an adapter for each None and bool. SQLite stores NaN as NULL."""
    return [nan if v is None else 0 if v is False else 1 if v is True else v for v in row]


class _RowStatements:
    def __init__(self, table: sa.Table) -> None:
        by_key = [column == param(column.name) for column in table.primary_key]
        self.select = self._text(sa.select(table).where(*by_key))
        self.delete = self._text(sa.delete(table).where(*by_key))
        self.insert = self._text(sa.insert(table))
        insert = sqlite.insert(table)
        values = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
        self.upsert = self._text(
            insert.on_conflict_do_update(list(table.primary_key), set_=values)
            if values
            else insert.on_conflict_do_nothing()
        )

    @staticmethod
    def _text(statement: sa.ClauseElement) -> str:
        return str(statement.compile(dialect=sqlite.dialect()))


_statements = cache(_RowStatements)


class SqliteConnection(Connection):
    def __init__(self, driver: aiosqlite.Connection) -> None:
        self._driver = driver
        self._session = SqliteSession(driver._conn)

    async def close(self) -> None:
        await self._driver.close()

    def _submit[T](self, function: Callable[[Session], T]) -> Awaitable[T]:
        # Private, so aiosqlite's version is capped. Its public methods take one statement each.
        return self._driver._execute(function, self._session)  # type: ignore[no-untyped-call]

    def _classify(self, error: Exception) -> StoreError | None:
        # The low byte of an extended code is the primary one.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_OK) & 0xFF
        if code in OUTAGES:
            return Unavailable(f"SQLite says: {error}")
        if code == sqlite3.SQLITE_ERROR:
            return StatementFailed(f"SQLite refuses a statement: {error}")
        return None


class Sqlite(Backend):
    write_lock = WRITE_LOCK
    readers = 1

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path
        self._served_mark = path.with_name(f"{path.name}-served")

    async def connect(self, *, writes: bool = False) -> Connection:
        try:
            driver = await aiosqlite.Connection(self._open, iter_chunk_size=64)
            if writes:
                await driver.execute_fetchall(WRITER_CACHE)
        except (OSError, sqlite3.DatabaseError) as error:
            raise Unavailable(f"cannot open the database {self._path}: {error}") from error
        return SqliteConnection(driver)

    def engine(self) -> sa.Engine:
        return sa.create_engine("sqlite://", creator=self._open, poolclass=sa.NullPool)

    async def watch(self, on_commit: Callable[[], None]) -> None:
        connection = await self.connect()
        try:
            with self._served_mark.open("a") as mark:
                fcntl.flock(mark, fcntl.LOCK_SH)
                seen = None
                while True:
                    with suppress(Unavailable):
                        version = await connection.call(_data_version)
                        if version != seen:
                            seen = version
                            on_commit()
                    await asyncio.sleep(WATCH_INTERVAL_SECONDS)
        finally:
            await connection.close()

    async def is_served(self) -> bool:
        with self._served_mark.open("a") as mark:
            try:
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def check_fitness(self, session: Session, *, will_write: bool) -> None:
        """Any file that opens will do."""

    def schema_revision(self, session: Session) -> str | None:
        if not session.run("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'", {}):
            return None
        return str(session.run("SELECT version_num FROM alembic_version", {})[0][0])

    def _open(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.touch(mode=0o600)
        connection = sqlite3.connect(
            self._path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, cached_statements=512
        )
        # Turning WAL on does not wait for the lock, so processes that start together take turns.
        with self._path.with_name(f"{self._path.name}-opening").open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(PRAGMAS)
        return connection


def _data_version(session: Session) -> list[Row]:
    """It changes whenever another connection commits."""
    return session.run("PRAGMA data_version", {})
