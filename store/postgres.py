"""PostgreSQL: one advisory lock orders the writes of all replicas, and NOTIFY wakes them."""

import asyncio
import os
import re
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from store.backend import LOCK_WAIT_SECONDS, Backend, Lane, Session
from store.errors import Invalid, Unavailable
from store.records import Row

T = TypeVar("T")

WRITE_LOCK_ID, SERVED_LOCK_ID = 0x686F6F6B_00000001, 0x686F6F6B_00000002
WRITE_LOCK = f"SELECT pg_advisory_xact_lock({WRITE_LOCK_ID})"
SAFETY_POLL_SECONDS = 1
RECONNECT_SECONDS = 0.25
# A frozen server's kernel still answers, so no TCP timeout ever ends a call to it.
SILENCE_SECONDS = 3
# libpq would take the rest of such a password for the host or database, and quote it in errors.
SPILLED_PASSWORD = re.compile(r"://[^@/]*[@/][^?]*@")
CONNECTION_DEFAULTS = {
    "application_name": "hookstate",
    "connect_timeout": 2,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "tcp_user_timeout": 4000,
}
SESSION_SETTINGS = f"""
    SET lock_timeout = '{LOCK_WAIT_SECONDS}s';
    -- A frozen replica must not keep the write lock.
    SET idle_in_transaction_session_timeout = '10s';
    -- Compiling would cost more than any of our queries takes.
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
"""
DATABASE_FAULTS = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.InternalError,  # includes a primary that has turned read-only
)


class PostgresSession(Session):
    dialect = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.commit_sent = False
        self._cursor = connection.cursor()

    def run(self, sql: str, parameters: Mapping[str, Any]) -> list[Row]:
        self._cursor.execute(sql, parameters)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def begin_write(self) -> None:
        # At a stricter level the snapshot would date from before the lock was granted.
        self._cursor.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {WRITE_LOCK}")

    def begin_snapshot(self) -> None:
        self._cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def commit(self) -> None:
        self.commit_sent = True
        self._cursor.execute("NOTIFY hookstate; COMMIT")

    def rollback(self) -> None:
        if not self.connection.closed:
            self.connection.rollback()

    def load(self, table: sa.Table, keys: Sequence[Row]) -> list[Row]:
        return self._with_rows(_statements(table).select, keys)

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        self._with_rows(_statements(table).insert, rows)

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        self._with_rows(_statements(table).upsert, rows)

    def delete(self, table: sa.Table, keys: Sequence[Row]) -> None:
        self._with_rows(_statements(table).delete, keys)

    def _with_rows(self, sql: str, rows: Sequence[Row]) -> list[Row]:
        return self.run(sql, {"rows": msgspec.json.encode(rows).decode()})


class _RowStatements:
    """Each takes all its rows as one JSON parameter: one round trip, and no Python for each row."""

    def __init__(self, table: sa.Table) -> None:
        given = "jsonb_array_elements(%(rows)s::jsonb) AS given"
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        key_values = self._values(list(table.primary_key))
        columns = ", ".join(f'"{column.name}"' for column in table.columns)
        changes = ", ".join(
            f'"{c.name}" = excluded."{c.name}"' for c in table.columns if not c.primary_key
        )
        # LIMIT keeps the planner to index probes, whatever size it last saw the table at.
        found = f"LATERAL (SELECT {{}} FROM {table.name} WHERE ({key}) = ({key_values}) LIMIT 1)"
        self.select = f"SELECT found.* FROM {given}, {found.format(columns)} AS found"
        self.delete = (
            f"DELETE FROM {table.name} WHERE ctid = "
            f"ANY(ARRAY(SELECT found.ctid FROM {given}, {found.format('ctid')} AS found))"
        )
        self.insert = (
            f"INSERT INTO {table.name} ({columns}) "
            f"SELECT {self._values(list(table.columns))} FROM {given}"
        )
        action = f"UPDATE SET {changes}" if changes else "NOTHING"
        self.upsert = f"{self.insert} ON CONFLICT ({key}) DO {action}"

    @staticmethod
    def _values(columns: list[sa.Column[Any]]) -> str:
        return ", ".join(
            f"decode(given->>{position}, 'base64')"
            if isinstance(column.type, sa.LargeBinary)
            else f"(given->>{position})::{column.type.compile(PostgresSession.dialect)}"
            for position, column in enumerate(columns)
        )


_statements = cache(_RowStatements)


class _Lines:
    """The sockets to the server, kept so that calls stuck on a silent one can be ended."""

    def __init__(self) -> None:
        self.is_silent = False
        self._sockets: dict[object, socket.socket] = {}

    def add(self, connection: psycopg.BaseConnection[Any]) -> None:
        # A duplicate, because libpq may close its descriptor and another file take the number.
        self._sockets[connection] = socket.socket(fileno=os.dup(connection.fileno()))

    def remove(self, connection: psycopg.BaseConnection[Any]) -> None:
        self._sockets.pop(connection).close()

    @contextmanager
    def expecting_answer(self) -> Iterator[None]:
        alarm = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self.hang_up)
        try:
            yield
        finally:
            alarm.cancel()

    def hang_up(self) -> None:
        self.is_silent = True
        for line in list(self._sockets.values()):
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)


class PostgresLane(Lane):
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], lines: _Lines) -> None:
        self._connect, self._lines = connect, lines
        self._thread = ThreadPoolExecutor(1)
        self._session: PostgresSession | None = None

    async def call(self, function: Callable[[Session], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._call, function)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()

    def _call(self, function: Callable[[Session], T]) -> T:
        if self._lines.is_silent:
            raise Unavailable("PostgreSQL has stopped answering")
        was_connected = self._session is not None
        try:
            self._session = self._session or self._open()
            self._session.commit_sent = False
            return function(self._session)
        except DATABASE_FAULTS as error:
            session = self._session
            died_idle = session and session.connection.closed and not session.commit_sent
            self._disconnect()
            if was_connected and died_idle:
                return self._call(function)
            raise Unavailable(f"PostgreSQL says: {_first_line(error)}") from error

    def _open(self) -> PostgresSession:
        try:
            connection = self._connect()
        except psycopg.OperationalError as error:
            cause = _first_line(error).removeprefix("connection failed: ")
            raise Unavailable(
                f"cannot use PostgreSQL: {cause}; check the server and HOOKSTATE_DATABASE_URL"
            ) from error
        self._lines.add(connection)
        return PostgresSession(connection)

    def _disconnect(self) -> None:
        if self._session:
            self._lines.remove(self._session.connection)
            self._session.connection.close()
            self._session = None


class Postgres(Backend):
    write_lock = WRITE_LOCK
    quick_readers = 3

    def __init__(self, url: str) -> None:
        given = _parse(url)
        self._lines = _Lines()
        self._options: dict[str, Any] = CONNECTION_DEFAULTS | given | {"autocommit": True}
        self.location = f"PostgreSQL database {given.get('dbname', '')}".strip()

    async def open_lane(self, *, writes: bool = False) -> Lane:
        return PostgresLane(self._connect, self._lines)

    def engine(self) -> sa.Engine:
        def connect() -> psycopg.Connection[Any]:
            # No lock timeout: a replica waits for as long as another one migrates.
            connection = psycopg.connect(**self._options)
            connection.autocommit = False
            return connection

        return sa.create_engine(
            "postgresql+psycopg://",
            creator=connect,
            poolclass=sa.NullPool,
            isolation_level="READ COMMITTED",
        )

    async def watch(self, on_commit: Callable[[], None]) -> None:
        while True:
            try:
                listener = await psycopg.AsyncConnection.connect(**self._options)
            except psycopg.errors.ConnectionTimeout:
                self._lines.hang_up()
            except psycopg.Error:
                # A refusal is quick, and may concern new connections only.
                self._lines.is_silent = False
            else:
                with suppress(psycopg.Error):
                    await self._listen(listener, on_commit)
            on_commit()
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _listen(
        self, listener: psycopg.AsyncConnection[Any], on_commit: Callable[[], None]
    ) -> None:
        self._lines.add(listener)
        self._lines.is_silent = False
        try:
            with self._lines.expecting_answer():
                await listener.execute(f"SELECT pg_advisory_lock_shared({SERVED_LOCK_ID})")
            while True:
                # Repeating it changes nothing, and shows whether the server still answers.
                with self._lines.expecting_answer():
                    await listener.execute("LISTEN hookstate")
                on_commit()
                async for _ in listener.notifies(timeout=SAFETY_POLL_SECONDS):
                    on_commit()
        finally:
            self._lines.remove(listener)
            await listener.close()

    async def is_served(self) -> bool:
        async with await psycopg.AsyncConnection.connect(**self._options) as connection:
            answer = await connection.execute(f"SELECT pg_try_advisory_xact_lock({SERVED_LOCK_ID})")
            return await answer.fetchone() == (False,)

    def schema_revision(self, session: Session) -> str | None:
        if session.run("SELECT to_regclass('alembic_version')", {}) == [(None,)]:
            return None
        return str(session.run("SELECT version_num FROM alembic_version", {})[0][0])

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**self._options)
        connection.execute(SESSION_SETTINGS)
        return connection


def _parse(url: str) -> dict[str, Any]:
    if not SPILLED_PASSWORD.search(url):
        # libpq's own message quotes the URL, password and all.
        with suppress(psycopg.ProgrammingError):
            return conninfo_to_dict(url)
    raise Invalid(
        "HOOKSTATE_DATABASE_URL is not a valid PostgreSQL URL; "
        "check its parameters, and percent-encode the password"
    )


def _first_line(error: psycopg.Error) -> str:
    return str(error).partition("\n")[0]
