"""Connections that come back by themselves, and never hang on a silent server."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg

from store.db.backend import Lane, Session
from store.db.postgres.session import PostgresSession
from store.errors import Unavailable

T = TypeVar("T")

# A frozen server's kernel still answers, so no TCP timeout ever ends a call to it.
SILENCE_SECONDS = 3
DATABASE_FAULTS = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.InternalError,  # includes a primary that has turned read-only
)


class Lines:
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
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], lines: Lines) -> None:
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


def _first_line(error: psycopg.Error) -> str:
    return str(error).partition("\n")[0]
