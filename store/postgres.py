"""PostgreSQL: one advisory lock orders the writes of all replicas, and NOTIFY wakes them."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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


class PostgresLane(Lane):
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect
        self._thread = ThreadPoolExecutor(1)
        self._session: PostgresSession | None = None

    async def call(self, function: Callable[[Session], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._call, function)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()

    def _call(self, function: Callable[[Session], T]) -> T:
        was_connected = self._session is not None
        try:
            self._session = self._session or PostgresSession(self._connect())
            self._session.commit_sent = False
            return function(self._session)
        except DATABASE_FAULTS as error:
            session = self._session
            died_idle = session and session.connection.closed and not session.commit_sent
            self._disconnect()
            if was_connected and died_idle:
                return self._call(function)
            raise Unavailable(f"PostgreSQL says: {str(error).splitlines()[0]}") from error

    def _disconnect(self) -> None:
        if self._session:
            self._session.connection.close()
            self._session = None


class Postgres(Backend):
    write_lock = WRITE_LOCK
    quick_readers = 3

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # libpq's own message quotes the URL, password and all.
            raise Invalid(
                "HOOKSTATE_DATABASE_URL is not a valid PostgreSQL URL; "
                "check its parameters, and percent-encode the password"
            ) from None
        self._options: dict[str, Any] = CONNECTION_DEFAULTS | given | {"autocommit": True}
        self.location = f"PostgreSQL database {given.get('dbname', '')}".strip()

    async def open_lane(self) -> Lane:
        return PostgresLane(self._connect)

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
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(**self._options) as listener:
                    await listener.execute(f"SELECT pg_advisory_lock_shared({SERVED_LOCK_ID})")
                    await listener.execute("LISTEN hookstate")
                    while True:
                        on_commit()
                        async for _ in listener.notifies(timeout=SAFETY_POLL_SECONDS):
                            on_commit()
            on_commit()
            await asyncio.sleep(SAFETY_POLL_SECONDS)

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
