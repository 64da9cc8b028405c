"""`Store`: runs a function against the database, off the event loop."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Concatenate

from store.db import schema
from store.db.backend import Backend, Connection, Session
from store.db.reader import Reader
from store.db.sqlite import Sqlite
from store.db.transaction import Transaction
from store.errors import Invalid, StatementFailed, Unavailable
from store.vocabulary import Clock

# Behind a stuck database, a request gives up rather than wait out each one ahead of it.
QUEUE_WAIT_SECONDS = 3
# A statement that nobody runs again cannot show that it was mended.
STATEMENT_ERROR_SECONDS = 300

log = logging.getLogger(__name__)


class Store:
    def __init__(
        self,
        backend: Backend,
        writer: Connection,
        scanner: Connection,
        readers: list[Connection],
        clock: Clock,
    ) -> None:
        self.backend, self.clock = backend, clock
        self.last_write_failed = False
        self._writer = writer
        self._scanner = scanner
        self._readers = cycle(readers)
        self._listeners: list[asyncio.Event] = []
        # By the function that ran the statement: the database's message, and when it came.
        self._statement_errors: dict[object, tuple[str, float]] = {}

    @property
    def statement_error(self) -> str | None:
        """Why the database lately refused a statement, unless that one has worked since."""
        since = self.clock() - STATEMENT_ERROR_SECONDS
        return next((error for error, at in self._statement_errors.values() if at > since), None)

    async def read[**P, T](
        self, query: Callable[Concatenate[Reader, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For lookups and single pages."""
        return await self._call(
            next(self._readers), query, lambda s: query(Reader(s, self.clock()), *args, **kwargs)
        )

    async def scan[**P, T](
        self, query: Callable[Concatenate[Reader, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For long reads, on a connection of their own so that gateways do not wait for them."""
        return await self._call(
            self._scanner, query, lambda s: query(Reader(s, self.clock()), *args, **kwargs)
        )

    async def write[**P, T](
        self, change: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `change` under the write lock. On return, all of it is on disk, or none."""

        def transact(session: Session) -> T:
            try:
                session.begin_write()
                transaction = Transaction(session, self.clock())
                result = change(transaction, *args, **kwargs)
                transaction.commit()
            except BaseException:
                session.rollback()
                raise
            return result

        try:
            result = await self._call(self._writer, change, transact)
        except Unavailable:
            self.last_write_failed = True
            raise
        self.last_write_failed = False
        self._announce()
        return result

    async def try_writing(self) -> None:
        await self.write(Transaction.next_serial)

    def on_commit(self) -> asyncio.Event:
        """An event that each commit sets: this process's always, others' while `watch` runs."""
        self._listeners.append(asyncio.Event())
        return self._listeners[-1]

    async def watch(self) -> None:
        await self.backend.watch(self._announce)

    def _announce(self) -> None:
        for listener in self._listeners:
            listener.set()

    async def _call[T](
        self, connection: Connection, origin: object, function: Callable[[Session], T]
    ) -> T:
        longest_wait = math.inf if connection is self._scanner else QUEUE_WAIT_SECONDS
        try:
            result = await connection.call(function, longest_wait)
        except StatementFailed as error:
            log.exception("an SQL statement failed")
            self._statement_errors[_code_of(origin)] = str(error), self.clock()
            raise
        if self._statement_errors:
            self._statement_errors.pop(_code_of(origin), None)
        return result


def _code_of(function: object) -> object:
    """A closure is a new object at each call, but its code stays the same."""
    return getattr(function, "__code__", type(function))


@asynccontextmanager
async def open_store(
    location: Path | str, *, migrate: bool = False, clock: Clock = time.time
) -> AsyncIterator[Store]:
    """Open a SQLite file or a PostgreSQL URL, creating the tables if there are none."""
    backend = _backend(location)
    async with AsyncExitStack() as stack:
        connections = []
        for number in range(2 + backend.readers):
            connections.append(await backend.connect(writes=number == 0))
            stack.push_async_callback(connections[-1].close)
        writer, scanner, *readers = connections
        await writer.call(partial(backend.check_fitness, will_write=migrate))
        await schema.prepare(backend, await writer.call(backend.schema_revision), migrate=migrate)
        yield Store(backend, writer, scanner, readers, clock)


def _backend(location: Path | str) -> Backend:
    if isinstance(location, Path):
        return Sqlite(location)
    try:
        from store.db.postgres.backend import Postgres
    except ModuleNotFoundError as error:
        raise Invalid(
            'PostgreSQL needs its driver: run pip install ".[postgres]" in the hookstate folder'
        ) from error
    return Postgres(location)
