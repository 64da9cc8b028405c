"""The statements that differ on PostgreSQL."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Literal

import msgspec
import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from store.db.backend import LOCK_WAIT_SECONDS, Session
from store.db.records import Row

WRITE_LOCK_ID = 0x686F6F6B_00000001
WRITE_LOCK = f"SELECT pg_advisory_xact_lock({WRITE_LOCK_ID})"
SERVER_PID = "SELECT pg_backend_pid()"
PREPARE_AFTER_USES = 5
SETTINGS = {
    "lock_timeout": f"{LOCK_WAIT_SECONDS}s",
    # A frozen replica must not keep the write lock.
    "idle_in_transaction_session_timeout": "10s",
    # Compiling, or starting workers, would cost more than any of our queries takes.
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    # A plan made while a table was small is kept, and would scan it however it grew.
    "enable_seqscan": "off",
    # The default is for spinning disks, and prefers a walk through the feed to a look-up.
    "random_page_cost": "1.1",
}


def _settings_for(scope: Literal["SESSION", "LOCAL"]) -> str:
    plain = "".join(f"SET {scope} {name} = '{value}'; " for name, value in SETTINGS.items())
    # Every level but off is durable, and the server's own may be stronger than on.
    return (
        f"{plain} SELECT set_config('synchronous_commit', 'on', {scope == 'LOCAL'}) "
        "WHERE current_setting('synchronous_commit') = 'off';"
    )


def is_pooled(connection: psycopg.BaseConnection[Any], server_pid: Row | None) -> bool:
    """Given the answer to SERVER_PID. A pooler greets its clients with a made-up process id."""
    return server_pid != (connection.info.backend_pid,)


class PostgresSession(Session):
    dialect = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    transaction_settings: ClassVar[str] = ""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.commit_sent = False
        self._cursor = connection.cursor()

    def run(self, sql: str, parameters: Mapping[str, Any]) -> list[Row]:
        self._cursor.execute(sql, parameters)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def begin_write(self) -> None:
        # At a stricter level the snapshot would date from before the lock was granted.
        self._cursor.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {self.transaction_settings} {WRITE_LOCK}"
        )

    def begin_snapshot(self) -> None:
        self._cursor.execute(
            f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {self.transaction_settings}"
        )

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


class DirectSession(PostgresSession):
    """The server's process is ours alone, and keeps settings and prepared statements."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__(connection)
        connection.execute(_settings_for("SESSION"))
        connection.prepare_threshold = PREPARE_AFTER_USES


class PooledSession(PostgresSession):
    """A pooler may give each transaction another process, so nothing may outlast one."""

    transaction_settings = _settings_for("LOCAL")

    def run(self, sql: str, parameters: Mapping[str, Any]) -> list[Row]:
        if self.connection.info.transaction_status != TransactionStatus.IDLE:
            return super().run(sql, parameters)
        self.begin_snapshot()
        try:
            return super().run(sql, parameters)
        finally:
            self.rollback()


def open_session(connection: psycopg.Connection[Any]) -> PostgresSession:
    pooled = is_pooled(connection, connection.execute(SERVER_PID).fetchone())
    return PooledSession(connection) if pooled else DirectSession(connection)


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
