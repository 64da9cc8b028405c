"""What the readers of one batch share: the calls, and when to repeat those that cost quota."""

from collections.abc import Awaitable, Callable

from reconcile.context import JobContext
from reconcile.github.failures import Wait
from reconcile.jobs.protection.rest import Rest
from store.tables.installations import Installation
from store.vocabulary import DAY, Priority

# GraphQL does not show some changes, so REST reads are repeated: on every sweep in a small
# installation, a quarter of an hour later for each 100 repositories, and at least daily.
SECONDS_PER_HUNDRED = 900
RECHECKED_DAILY_FROM = 100 * DAY // SECONDS_PER_HUNDRED


class Batch:
    def __init__(self, context: JobContext, installation: Installation, size: int) -> None:
        self.context, self.installation = context, installation
        # A webhook or a person asked about these very repositories, so nothing is taken as known.
        self.is_requested = context.lease.priority < Priority.SWEEP
        self.recheck_seconds = min(DAY, size // 100 * SECONDS_PER_HUNDRED)

    def rest(self, name: str) -> Rest:
        return Rest(self.context.client, self.installation, name)

    async def recheck[T](
        self, name: str, checked_at: float, seconds: float, read: Callable[[Rest], Awaitable[T]]
    ) -> T | None:
        """Repeat a read once it is that old, if quota is to spare. Otherwise None."""
        age = self.context.clock() - checked_at
        if 0 <= age < seconds:
            return None
        client = self.context.client
        # It gives way to other work, but only for two days, or a busy quota would starve it.
        if age < 2 * DAY:
            client = self.context.github.installation(self.installation.id, None, Priority.DAILY)
        try:
            return await read(Rest(client, self.installation, name))
        except Wait:
            return None
