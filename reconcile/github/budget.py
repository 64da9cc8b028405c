"""One installation's rate limits, shared through the store by every replica and command.

Each call reads the stored rows first. It writes only what others need to know: a block, figures
that have moved, or more than a little of the minute.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from copy import copy
from typing import TypeVar

from reconcile.github import limits
from reconcile.github.failures import GitHubError, Wait
from reconcile.github.limits import MinuteLimits
from store.database import Store
from store.db.transaction import Transaction
from store.errors import Unavailable
from store.queries.quotas import quotas_by_resource
from store.queue.troubles import note_holdup
from store.tables.quotas import RESOURCES, Quota, Spent
from store.vocabulary import Clock

T = TypeVar("T")
Quotas = dict[str, Quota]

# The share of the minute that one process may spend before it tells the others.
MOST_UNSHARED = 0.02
POLLS_IN_A_SLOT = 10


class Budget:
    def __init__(
        self, installation_id: int, store: Store | None, minute: MinuteLimits, clock: Clock
    ) -> None:
        """Without a store, it is this process's own."""
        self._installation_id, self._store, self._minute = installation_id, store, minute
        self.clock = clock
        # Secondary limits met in a row.
        self.strikes = 0
        # As last stored. They serve while the store is out of reach.
        self._quotas = {
            each: Quota(installation_id=installation_id, resource=each) for each in RESOURCES
        }
        self._unshared: dict[str, tuple[Spent, ...]] = dict.fromkeys(RESOURCES, ())
        self._in_flight: Counter[str] = Counter()
        self._syncing = asyncio.Lock()

    async def raise_if_blocked(self, priority: int) -> None:
        async with self._syncing:
            await self._refresh()
        if wait := limits.hourly_wait(self._quotas["graphql"], priority, 0, self.clock()):
            raise wait

    @asynccontextmanager
    async def spending(
        self, resource: str, priority: int, nodes: int, *, is_patient: bool
    ) -> AsyncIterator[None]:
        """Around one call. In a full minute it raises Wait after a moment, unless `is_patient`."""
        polls = 0
        while not (booking := await self._book(resource, priority, nodes)):
            polls += 1
            if polls > POLLS_IN_A_SLOT and not is_patient:
                message = "this installation has had its share of GitHub's limits for the minute"
                raise Wait(message, self.clock() + self._minute.slot, is_pacing=True)
            await asyncio.sleep(self._minute.slot / POLLS_IN_A_SLOT)
        self._in_flight[resource] += 1
        began = time.monotonic()
        try:
            yield
        finally:
            self._in_flight[resource] -= 1
            refund = Spent(booking.until, 0, -booking.seconds)
            self._spend(resource, refund, self._minute.cost(time.monotonic() - began, self.clock()))

    async def note_outcome(
        self, resource: str, headers: Mapping[str, str], failure: GitHubError | None
    ) -> None:
        def note(quotas: Quotas, now: float) -> None:
            limits.note_figures(quotas[resource], headers, now)
            if isinstance(failure, Wait):
                for each in RESOURCES if failure.is_secondary else [resource]:
                    limits.note_block(quotas[each], failure, now)

        async with self._syncing:
            if not isinstance(failure, Wait):
                self.strikes = 0
            elif failure.is_secondary and self._quotas[resource].blocked_until < self.clock():
                # Calls that were in flight together met one limit, not several.
                self.strikes += 1
            if self._would_change(note) or self._is_worth_sharing(resource):
                await self._share(note)

    async def _book(self, resource: str, priority: int, nodes: int) -> Spent | None:
        """None while this priority's share of the minute is spent."""
        async with self._syncing:
            await self._refresh()
            now, quota = self.clock(), self._quotas[resource]
            if wait := limits.hourly_wait(quota, priority, self._in_flight[resource], now):
                raise wait
            if not self._has_room(self._quotas, self._unshared, resource, priority):
                return None
            booking = self._minute.booking(nodes, now)
            if not self._is_worth_sharing(resource, booking):
                self._spend(resource, booking)
                return booking

            def book(quotas: Quotas, now: float) -> Spent | None:
                # Again, under the write lock: another replica may have taken the room.
                if not self._has_room(quotas, {}, resource, priority):
                    return None
                quota = quotas[resource]
                quota.last_minute = limits.summed([*quota.last_minute, booking], now)
                return booking

            return await self._share(book)

    def _has_room(
        self, quotas: Quotas, unshared: limits.Minute, resource: str, priority: int
    ) -> bool:
        spent = {
            name: limits.summed([*quota.last_minute, *unshared.get(name, ())], self.clock())
            for name, quota in quotas.items()
        }
        used = self._minute.share_used(spent, resource, self._in_flight.total())
        return used < limits.SHARE_OF_MINUTE[priority]

    def _spend(self, resource: str, *spent: Spent) -> None:
        self._unshared[resource] = limits.summed([*self._unshared[resource], *spent], self.clock())

    def _is_worth_sharing(self, resource: str, *more: Spent) -> bool:
        spent = self._unshared | {resource: (*self._unshared[resource], *more)}
        return self._minute.share_used(spent, resource) > MOST_UNSHARED

    def _would_change(self, change: Callable[[Quotas, float], object]) -> bool:
        trial = {name: copy(quota) for name, quota in self._quotas.items()}
        change(trial, self.clock())
        return trial != self._quotas

    def _undo_clock_jump(self, quotas: Quotas, now: float) -> None:
        for quota in quotas.values():
            limits.undo_clock_jump(quota, self._minute, now)

    async def _refresh(self) -> None:
        if self._store:
            with suppress(Unavailable):
                self._quotas = await self._store.read(quotas_by_resource, self._installation_id)
        if self._would_change(self._undo_clock_jump):
            # Unless the mended times are stored, each read would start their wait anew.
            await self._share(self._undo_clock_jump)

    async def _share(self, change: Callable[[Quotas, float], T]) -> T:
        """Store what this process has spent, and then the change."""
        unshared, self._unshared = self._unshared, dict.fromkeys(RESOURCES, ())

        def update(quotas: Quotas, now: float) -> T:
            for name, quota in quotas.items():
                quota.last_minute = limits.summed([*quota.last_minute, *unshared[name]], now)
            self._undo_clock_jump(quotas, now)
            return change(quotas, now)

        def update_stored(tx: Transaction) -> tuple[Quotas, T]:
            quotas = quotas_by_resource(tx, self._installation_id)
            result = update(quotas, tx.now)
            for quota in quotas.values():
                tx.put(quota)
                if quota.blocked_at == tx.now:
                    note_holdup(tx, self._installation_id, "rate_limited", quota.blocked_until)
            return quotas, result

        if self._store:
            with suppress(Unavailable):
                self._quotas, result = await self._store.write(update_stored)
                return result
        return update(self._quotas, self.clock())
