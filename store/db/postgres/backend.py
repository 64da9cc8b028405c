"""PostgreSQL: one advisory lock orders the writes of all replicas, and NOTIFY wakes them."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from store.db.backend import LOCK_WAIT_SECONDS, Backend, Connection, Session
from store.db.postgres.connection import PostgresConnection, Sockets
from store.db.postgres.session import WRITE_LOCK, WRITE_LOCK_ID
from store.errors import Invalid

SERVED_LOCK_ID = WRITE_LOCK_ID + 1
SAFETY_POLL_SECONDS = 1
RECONNECT_SECONDS = 0.25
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
    -- Compiling, or starting workers, would cost more than any of our queries takes.
    SET jit = off;
    SET max_parallel_workers_per_gather = 0;
    -- A plan made while a table was small is kept, and would scan it however it grew.
    SET enable_seqscan = off;
    -- The default is for spinning disks, and prefers a walk through the feed to a look-up.
    SET random_page_cost = 1.1;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
"""


class Postgres(Backend):
    write_lock = WRITE_LOCK
    readers = 3

    def __init__(self, url: str) -> None:
        given = _parse(url)
        self._sockets = Sockets()
        self._options: dict[str, Any] = CONNECTION_DEFAULTS | given | {"autocommit": True}
        self.location = f"PostgreSQL database {given.get('dbname', '')}".strip()

    async def connect(self, *, writes: bool = False) -> Connection:
        return PostgresConnection(self._connect, self._sockets)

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
                self._sockets.hang_up()
            except psycopg.Error:
                # A refusal is quick, and may concern new connections only.
                self._sockets.is_server_silent = False
            else:
                with suppress(psycopg.Error):
                    await self._listen(listener, on_commit)
            on_commit()
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _listen(
        self, listener: psycopg.AsyncConnection[Any], on_commit: Callable[[], None]
    ) -> None:
        self._sockets.add(listener)
        self._sockets.is_server_silent = False
        try:
            with self._sockets.expecting_answer():
                await listener.execute(f"SELECT pg_advisory_lock_shared({SERVED_LOCK_ID})")
            while True:
                # Repeating it changes nothing, and shows whether the server still answers.
                with self._sockets.expecting_answer():
                    await listener.execute("LISTEN hookstate")
                on_commit()
                async for _ in listener.notifies(timeout=SAFETY_POLL_SECONDS):
                    on_commit()
        finally:
            self._sockets.remove(listener)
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
