"""What the readers of one batch share: the calls, and when to repeat those that cost quota."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from reconcile.context import JobContext
from reconcile.github.failures import Wait
from reconcile.jobs.protection.rest import Rest
from store.tables.installations import Installation
from store.vocabulary import DAY, Priority

T = TypeVar("T")

# Sweeps cannot see some changes, so what they would alter is read again in time: on every sweep
# in a small installation, a quarter of an hour later for each 100 repositories, and at least daily.
RECHECK_STEP, RECHECK_STEP_SECONDS = 100, 900
RECHECKED_DAILY_FROM = RECHECK_STEP * DAY // RECHECK_STEP_SECONDS


class Batch:
    def __init__(self, context: JobContext, installation: Installation, held: int) -> None:
        self.context, self.installation = context, installation
        # A webhook or a person asked about these very repositories, so nothing is taken as known.
        self.is_requested = context.lease.priority < Priority.SWEEP
        self.recheck_seconds = min(DAY, held // RECHECK_STEP * RECHECK_STEP_SECONDS)

    def rest(self, name: str) -> Rest:
        return Rest(self.context.client, self.installation, name)

    async def recheck(
        self, name: str, checked_at: float, seconds: float, read: Callable[[Rest], Awaitable[T]]
    ) -> T | None:
        """Repeat a read once it is that old, if quota is to spare. Otherwise None."""
        age = self.context.clock() - checked_at
        if 0 <= age < seconds:
            return None
        client = self.context.client
        # Where quota is never to spare, it stops giving way after a second day.
        if age < 2 * DAY:
            client = self.context.github.installation(self.installation.id, None, Priority.DAILY)
        try:
            return await read(Rest(client, self.installation, name))
        except Wait:
            return None
