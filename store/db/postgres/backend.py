"""PostgreSQL: one advisory lock orders the writes of all replicas."""

from collections.abc import Callable
from typing import Any

import psycopg
import sqlalchemy as sa

from store.db.backend import Backend, Connection, Session
from store.db.postgres.connection import PostgresConnection, Sockets
from store.db.postgres.session import (
    WRITE_LOCK,
)
from store.db.postgres.url import connection_options
from store.db.postgres.watcher import Watcher, is_watched
from store.errors import Invalid


class Postgres(Backend):
    write_lock = WRITE_LOCK
    readers = 3

    def __init__(self, url: str) -> None:
        self._sockets = Sockets()
        # Only a DirectSession prepares statements: behind a pooler they would be lost.
        self._options = connection_options(url)
        self._options.update(autocommit=True, prepare_threshold=None)
        self.location = f"PostgreSQL database {self._options.get('dbname', '')}".strip()

    async def connect(self, *, writes: bool = False) -> Connection:
        return PostgresConnection(self._options, self._sockets)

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
        await Watcher(self._options, self._sockets, on_commit).run()

    async def is_served(self) -> bool:
        return await is_watched(self._options)

    def check_fitness(self, session: Session, *, will_write: bool) -> None:
        [(encoding, read_only)] = session.run(
            "SELECT current_setting('server_encoding'), "
            "pg_is_in_recovery() OR current_setting('default_transaction_read_only') = 'on'",
            {},
        )
        if encoding != "UTF8":
            raise Invalid(
                f"{self.location} has the encoding {encoding}, which cannot hold every name on "
                "GitHub; point HOOKSTATE_DATABASE_URL at one created with ENCODING 'UTF8'"
            )
        if will_write and read_only:
            raise Invalid(
                f"{self.location} is read-only; point HOOKSTATE_DATABASE_URL at the primary"
            )

    def schema_revision(self, session: Session) -> str | None:
        if session.run("SELECT to_regclass('alembic_version')", {}) == [(None,)]:
            return None
        return str(session.run("SELECT version_num FROM alembic_version", {})[0][0])
