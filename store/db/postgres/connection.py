"""Connections that come back by themselves, and never hang on a silent server."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from store.db.backend import Connection, Session
from store.db.postgres.session import PostgresSession, open_session
from store.errors import StatementFailed, StoreError, Unavailable

# A frozen server's kernel still answers, so no TCP timeout ever ends a call to it.
SILENCE_SECONDS = 3
# SQLSTATE codes, or the classes that they start with.
OUTAGES = (
    "08",  # the connection failed
    "25006",  # the primary has turned read-only
    "25P03",  # the transaction was idle for too long
    "40",  # a deadlock, or a conflict with recovery
    "53",  # out of disk, memory or connections
    "55P03",  # the lock was not granted in time
    "57",  # cancelled, or shutting down
    "58",  # an I/O error
    "XX",  # damaged data
)
REJECTED_VALUES = (
    "22",  # out of range, or not valid for its type
    "23",  # against a constraint
    "54",  # too large to store or index
)


class Sockets:
    """The sockets to the server, kept so that calls stuck on a silent one can be ended."""

    def __init__(self) -> None:
        self.is_server_silent = False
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
        self.is_server_silent = True
        for each in list(self._sockets.values()):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


class PostgresConnection(Connection):
    def __init__(self, options: dict[str, Any], sockets: Sockets) -> None:
        self._options, self._sockets = options, sockets
        self._thread = ThreadPoolExecutor(1)
        self._session: PostgresSession | None = None

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()

    def _submit[T](self, function: Callable[[Session], T]) -> Awaitable[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, self._run, function)

    def _classify(self, error: Exception) -> StoreError | None:
        if _is_outage(error):
            return Unavailable(f"PostgreSQL says: {_first_line(error)}")
        code = error.sqlstate if isinstance(error, psycopg.Error) else None
        if code and not code.startswith(REJECTED_VALUES):
            return StatementFailed(f"PostgreSQL refuses a statement: {_first_line(error)}")
        return None

    def _run[T](self, function: Callable[[Session], T]) -> T:
        if self._sockets.is_server_silent:
            raise Unavailable("PostgreSQL has stopped answering")
        was_connected = self._session is not None
        session = self._session = self._session or self._open()
        session.commit_sent = False
        try:
            return function(session)
        except psycopg.Error as error:
            if not _is_outage(error):
                raise
            # A connection that died while idle has changed nothing, so a new one can try again.
            may_retry = was_connected and session.connection.closed and not session.commit_sent
            self._disconnect()
            if may_retry:
                return self._run(function)
            raise

    def _open(self) -> PostgresSession:
        try:
            connection = psycopg.connect(**self._options)
        except psycopg.OperationalError as error:
            cause = _first_line(error).removeprefix("connection failed: ")
            raise Unavailable(
                f"cannot use PostgreSQL: {cause}; check the server and HOOKSTATE_DATABASE_URL"
            ) from error
        # Before its first statement: a pooler lets clients in even while its server is down.
        self._sockets.add(connection)
        try:
            return open_session(connection)
        except psycopg.Error:
            self._close(connection)
            raise

    def _disconnect(self) -> None:
        if self._session:
            self._close(self._session.connection)
            self._session = None

    def _close(self, connection: psycopg.Connection[Any]) -> None:
        self._sockets.remove(connection)
        connection.close()


def _is_outage(error: Exception) -> bool:
    if isinstance(error, psycopg.Error) and error.sqlstate:
        return error.sqlstate.startswith(OUTAGES)
    # With no code, it is the driver's own complaint and not the server's.
    return isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
