"""The statements that differ on PostgreSQL."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from store.db.backend import Session
from store.db.records import Row

WRITE_LOCK_ID = 0x686F6F6B_00000001
WRITE_LOCK = f"SELECT pg_advisory_xact_lock({WRITE_LOCK_ID})"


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
