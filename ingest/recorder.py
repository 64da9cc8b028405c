"""Group commit: deliveries that arrive together share one transaction and one sync."""

import asyncio
import time
from collections.abc import Sequence
from itertools import compress

import structlog

from ingest.interpret import failed
from store import deliveries
from store.database import Store
from store.deliveries import Received
from store.errors import StatementFailed, Unavailable

LARGEST_GROUP = 256
LONGEST_GATHERING_SECONDS = 0.02
# The turns of the event loop that aiohttp takes from a request's bytes to its handler.
TURNS_TO_A_HANDLER = 3
# A larger group is a burst, where a line for each would cost a twentieth of the rate.
LOGGED_ONE_BY_ONE = 8
REFUSING_SECONDS = 30

type Waiting = tuple[Received, asyncio.Future[bool]]

log = structlog.get_logger()


class Recorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[Waiting] = []
        self._committer: asyncio.Task[None] | None = None
        self._refusing_until = 0.0

    @property
    def is_refusing(self) -> bool:
        """No other write can tell: a disk may have room for a small one and none for a delivery."""
        return time.monotonic() < self._refusing_until

    def record(self, received: Received) -> asyncio.Future[bool]:
        """Resolves once the delivery is on disk, to whether it was new."""
        outcome = asyncio.get_running_loop().create_future()
        self._waiting.append((received, outcome))
        if self._committer is None:
            self._committer = asyncio.create_task(self._commit_waiting())
        return outcome

    async def _commit_waiting(self) -> None:
        while self._waiting:
            await self._gather()
            group = self._waiting[:LARGEST_GROUP]
            del self._waiting[:LARGEST_GROUP]
            try:
                await self._commit(group)
            except Exception as error:
                # Those behind would only wait as long again for the same answer.
                self._refuse(group + self._waiting, error)
                self._waiting = []
        self._committer = None

    async def _commit(self, group: list[Waiting]) -> None:
        arrivals = [received for received, _ in group]
        try:
            were_new = await _write(self._store, arrivals)
        except StatementFailed as error:
            if len(group) == 1:
                self._refuse(group, error)
            else:
                # The others may not need that statement.
                for alone in group:
                    await self._commit([alone])
        else:
            self._refusing_until = 0
            for (_, outcome), was_new in zip(group, were_new, strict=True):
                if not outcome.done():
                    outcome.set_result(was_new)
            # After the answers, so that GitHub does not wait for the log.
            asyncio.get_running_loop().call_soon(_log, arrivals, were_new)

    def _refuse(self, group: list[Waiting], error: Exception) -> None:
        self._refusing_until = time.monotonic() + REFUSING_SECONDS
        for _, outcome in group:
            if not outcome.done():
                outcome.set_exception(Unavailable(str(error)))

    async def _gather(self) -> None:
        """Let the event loop take in what has already arrived. Nothing waits for a timer."""
        deadline, count = time.monotonic() + LONGEST_GATHERING_SECONDS, 0
        while count < len(self._waiting) < LARGEST_GROUP and time.monotonic() < deadline:
            count = len(self._waiting)
            for _ in range(TURNS_TO_A_HANDLER):
                await asyncio.sleep(0)


async def record_group(store: Store, group: Sequence[Received]) -> None:
    """For deliveries that nobody is waiting to have answered."""
    _log(group, await _write(store, group))


async def _write(store: Store, group: Sequence[Received]) -> list[bool]:
    """Record in order. A delivery whose own content cannot be applied is kept, marked failed.

    Where the database is at fault nothing is kept, so that it can be sent or fetched again.
    """
    try:
        return await store.write(deliveries.record, group)
    except Unavailable, StatementFailed:
        raise
    except Exception as error:
        if len(group) > 1:
            half = len(group) // 2
            return await _write(store, group[:half]) + await _write(store, group[half:])
        [alone] = group
        log.exception("delivery could not be applied", delivery=alone.delivery.id)
        return await store.write(deliveries.record, [failed(alone.delivery, alone.body, error)])


def _log(group: Sequence[Received], were_new: list[bool]) -> None:
    recorded = [each.delivery for each in compress(group, were_new)]
    if len(recorded) > LOGGED_ONE_BY_ONE:
        log.info("deliveries recorded", deliveries=[each.id for each in recorded])
        recorded = [each for each in recorded if each.error]
    for delivery in recorded:
        (log.warning if delivery.error else log.info)(
            f"delivery {delivery.status}",
            delivery=delivery.id,
            kind=deliveries.kind(delivery),
            installation=delivery.installation_id,
            repository=delivery.repository_id,
            **({"error": delivery.error} if delivery.error else {}),
        )
