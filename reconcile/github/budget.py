"""One installation's rate limits, shared through the store by every replica and command.

Each call reads the stored rows first. It writes only what others need to know: a block, figures
that have moved, or more than a little of the minute. What the store does not take is kept, holds
this process meanwhile, and is stored later.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from reconcile.github import limits
from reconcile.github.failures import GitHubError, Wait
from reconcile.github.limits import MinuteLimits, Quotas
from store.database import Store
from store.db.transaction import Transaction
from store.errors import Unavailable
from store.queries.quotas import quotas_by_resource
from store.queue.troubles import note_holdup
from store.tables.quotas import RESOURCES, Spent, untouched_quotas
from store.vocabulary import Clock

# The share of the minute that one process may spend before it tells the others.
MOST_UNSHARED = 0.02
POLLS_IN_A_SLOT = 10
# A write that fails can take seconds, and every call of the installation waits behind it.
WRITE_PAUSE_SECONDS = 10


class Budget:
    def __init__(
        self, installation_id: int, store: Store | None, minute: MinuteLimits, clock: Clock
    ) -> None:
        """Without a store, it is this process's own."""
        self._installation_id, self._store = installation_id, store
        self._minute, self._clock = minute, clock
        # Secondary limits met in a row.
        self.strikes = 0
        # The rows as last read, and what this process has spent and heard that they lack.
        self._stored: Quotas = untouched_quotas(installation_id)
        self._unshared: Quotas = untouched_quotas(installation_id)
        self._in_flight: Counter[str] = Counter()
        self._write_failed_at = 0.0
        self._syncing = asyncio.Lock()

    async def raise_if_blocked(self, priority: int) -> None:
        async with self._syncing:
            await self._refresh()
            if wait := limits.hourly_wait(self._known()["graphql"], priority, 0, self._clock()):
                raise wait

    @asynccontextmanager
    async def spending(
        self, resource: str, priority: int, nodes: int, is_patient: bool
    ) -> AsyncIterator[None]:
        """Around one call. In a full minute it raises Wait after a moment, unless `is_patient`."""
        polls = 0
        while not (booking := await self._book(resource, priority, nodes)):
            polls += 1
            if polls > POLLS_IN_A_SLOT and not is_patient:
                message = "this installation has had its share of GitHub's limits for the minute"
                raise Wait(message, self._clock() + self._minute.slot, is_pacing=True)
            await asyncio.sleep(self._minute.slot / POLLS_IN_A_SLOT)
        self._in_flight[resource] += 1
        began = time.monotonic()
        try:
            yield
        finally:
            self._in_flight[resource] -= 1
            self._spend(resource, limits.refund(booking))
            self._spend(
                resource, self._minute.cost(priority, time.monotonic() - began, self._clock())
            )

    async def note_outcome(
        self, resource: str, headers: Mapping[str, str], failure: GitHubError | None
    ) -> None:
        async with self._syncing:
            known, news, now = self._known()[resource], self._unshared[resource], self._clock()
            if figures := limits.new_figures(known, headers, now):
                news.limit, news.remaining, news.reset_at = figures
            if isinstance(failure, Wait):
                # Calls that were in flight together met one limit, not several.
                if failure.is_secondary and known.blocked_until < now:
                    self.strikes += 1
                for each in RESOURCES if failure.is_secondary else [resource]:
                    limits.note_block(self._unshared[each], failure, now)
            else:
                self.strikes = 0
            if self._has_news():
                await self._share()

    async def _book(self, resource: str, priority: int, nodes: int) -> Spent | None:
        """None while this priority's share of the minute is spent."""
        async with self._syncing:
            await self._refresh()
            known, now = self._known(), self._clock()
            if wait := limits.hourly_wait(
                known[resource], priority, self._in_flight[resource], now
            ):
                raise wait
            if not self._minute.has_room(known, resource, priority, self._in_flight.total()):
                return None
            booking = self._minute.booking(priority, nodes, now)
            self._spend(resource, booking)
            if self._has_news():
                await self._share()
                # Another replica may have taken the room between the read and that write.
                others = self._known()
                others[resource].last_minute += (limits.refund(booking),)
                if not self._minute.has_room(others, resource, priority):
                    self._spend(resource, limits.refund(booking))
                    return None
            return booking

    def _known(self) -> Quotas:
        return limits.combined(self._stored, self._unshared, self._clock())

    def _spend(self, resource: str, spent: Spent) -> None:
        news = self._unshared[resource]
        news.last_minute = limits.summed([*news.last_minute, spent], self._clock())

    def _has_news(self) -> bool:
        return any(
            news.limit
            or news.blocked_until
            or self._minute.share_used(self._unshared, resource) > MOST_UNSHARED
            for resource, news in self._unshared.items()
        )

    async def _refresh(self) -> None:
        stored = self._stored
        if self._store:
            with suppress(Unavailable):
                stored = await self._store.read(quotas_by_resource, self._installation_id)
        self._stored = limits.without_clock_jump(stored, self._minute, self._clock())
        self._unshared = limits.without_clock_jump(self._unshared, self._minute, self._clock())
        # Unless mended times are stored, each read would start their wait anew.
        if self._stored != stored or self._has_news():
            await self._share()

    async def _share(self) -> None:
        if not self._store or 0 <= self._clock() - self._write_failed_at < WRITE_PAUSE_SECONDS:
            return
        news, self._unshared = self._unshared, untouched_quotas(self._installation_id)
        try:
            self._stored = await self._store.write(self._add_to_stored, news)
        except Unavailable:
            self._write_failed_at = self._clock()
            self._unshared = limits.combined(news, self._unshared, self._clock())

    def _add_to_stored(self, tx: Transaction, news: Quotas) -> Quotas:
        stored = quotas_by_resource(tx, self._installation_id)
        mended = limits.without_clock_jump(stored, self._minute, tx.now)
        quotas = limits.combined(mended, news, tx.now)
        for resource, quota in quotas.items():
            tx.put(quota)
            if news[resource].blocked_until:
                note_holdup(tx, self._installation_id, "rate_limited", quota.blocked_until)
        return quotas
