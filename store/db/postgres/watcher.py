"""Hearing of other replicas' commits, and noticing a server that has gone silent."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from store.db.postgres.connection import Sockets
from store.db.postgres.session import SERVER_PID, WRITE_LOCK_ID, is_pooled

# Every watcher holds this lock, shared, which shows that the database is being served.
SERVED_LOCK_ID = WRITE_LOCK_ID + 1
SAFETY_POLL_SECONDS = 1
POOLED_POLL_SECONDS = 0.1
POLLS_IN_A_TRANSACTION = 10
RECONNECT_SECONDS = 0.25

AsyncConnection = psycopg.AsyncConnection[Any]


class Watcher:
    def __init__(
        self, options: dict[str, Any], sockets: Sockets, on_commit: Callable[[], None]
    ) -> None:
        self._options, self._sockets, self._on_commit = options, sockets, on_commit
        self._is_pooled = False

    async def run(self) -> None:
        while True:
            try:
                await self._watch(await AsyncConnection.connect(**self._options))
            except psycopg.Error as error:
                # A pooler that has lost its server refuses new clients, and leaves the others
                # waiting. The server's own refusal is quick, and may concern only new connections.
                if self._is_pooled or isinstance(error, psycopg.errors.ConnectionTimeout):
                    self._sockets.hang_up()
                else:
                    self._sockets.is_server_silent = False
            self._on_commit()
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _watch(self, connection: AsyncConnection) -> None:
        """Returns once the connection is lost. Raises if it never gives an answer."""
        self._sockets.add(connection)
        try:
            self._is_pooled = is_pooled(connection, await self._ask(connection, SERVER_PID))
            self._sockets.is_server_silent = False
            with suppress(psycopg.Error):
                await (self._poll if self._is_pooled else self._listen)(connection)
        finally:
            self._sockets.remove(connection)
            await connection.close()

    async def _listen(self, connection: AsyncConnection) -> None:
        await self._ask(connection, f"SELECT pg_advisory_lock_shared({SERVED_LOCK_ID})")
        while True:
            # Repeating it changes nothing, and shows whether the server still answers.
            await self._ask(connection, "LISTEN hookstate")
            self._on_commit()
            async for _ in connection.notifies(timeout=SAFETY_POLL_SECONDS):
                self._on_commit()

    async def _poll(self, connection: AsyncConnection) -> None:
        """A pooler passes no notification on, and lets only a transaction hold a lock."""
        seen = None
        while True:
            await self._ask(
                connection,
                "BEGIN ISOLATION LEVEL READ COMMITTED; "
                f"SELECT pg_advisory_xact_lock_shared({SERVED_LOCK_ID})",
            )
            for _ in range(POLLS_IN_A_TRANSACTION):
                # It changes with every commit on the server.
                snapshot = await self._ask(connection, "SELECT txid_current_snapshot()")
                if snapshot != seen:
                    seen = snapshot
                    self._on_commit()
                await asyncio.sleep(POOLED_POLL_SECONDS)
            # Gives the pooler its connection back, in case it is short of them or pausing.
            await self._ask(connection, "COMMIT")

    async def _ask(self, connection: AsyncConnection, sql: str) -> Any:
        with self._sockets.expecting_answer():
            cursor = await connection.execute(sql)
        return await cursor.fetchone() if cursor.description else None


async def is_watched(options: dict[str, Any]) -> bool:
    async with await AsyncConnection.connect(**options) as connection:
        # Twice, because a watcher behind a pooler lets go of the lock for a moment each second.
        for pause in (0, POOLED_POLL_SECONDS):
            await asyncio.sleep(pause)
            answer = await connection.execute(f"SELECT pg_try_advisory_xact_lock({SERVED_LOCK_ID})")
            if await answer.fetchone() == (False,):
                return True
    return False
