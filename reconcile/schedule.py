"""The timers: the sweeps, retention, and mending what a wrong clock left behind."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from reconcile.recovery import until_done
from store import retention
from store.database import Store
from store.queue import clock_jumps, sweeps
from store.vocabulary import JobName

LONGEST_PRUNE_INTERVAL_SECONDS = 3600
# For a wrong clock on another replica. A jump of our own is noticed within a second.
MEND_INTERVAL_SECONDS = 60
# APScheduler skips a run that comes due before the last one has returned.
SHORTEST_PAUSE_SECONDS = 0.05
CLOCK_CHECK_SECONDS, SMALLEST_JUMP_SECONDS = 1, 30

log = structlog.get_logger()


class Schedule:
    def __init__(
        self, store: Store, intervals: Mapping[JobName, float], retention_seconds: float
    ) -> None:
        self._store, self._intervals, self._retention_seconds = store, intervals, retention_seconds
        self._prune_interval = max(1, min(LONGEST_PRUNE_INTERVAL_SECONDS, retention_seconds / 10))
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._steady_since, self._offset = time.monotonic(), self._clock_offset()

    async def run(self) -> None:
        """Until cancelled."""
        if self._intervals:
            self._every(min(self._intervals.values()), "sweeps", self._start_sweeps)
        self._every(MEND_INTERVAL_SECONDS, "clock", lambda: clock_jumps.mend(self._store))
        self._every(self._prune_interval, "retention", self._prune)
        self._scheduler.start()
        try:
            while True:
                await asyncio.sleep(CLOCK_CHECK_SECONDS)
                if self._has_jumped():
                    self._restart_timers()
        finally:
            self._scheduler.shutdown(wait=False)

    def _every(self, seconds: float, name: str, action: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            # APScheduler cancels running jobs when it stops, and would log that as their failure.
            with suppress(asyncio.CancelledError):
                await until_done(self._store, name, action)

        now = datetime.now(UTC)
        self._scheduler.add_job(run, "interval", id=name, seconds=seconds, next_run_time=now)

    async def _start_sweeps(self) -> None:
        # The store knows when each last started, here or on another replica.
        due_at = await self._store.write(sweeps.start_due, self._intervals)
        if self._scheduler.running:
            seconds = min(due_at - self._store.clock(), *self._intervals.values())
            pause = timedelta(seconds=max(seconds, SHORTEST_PAUSE_SECONDS))
            self._scheduler.modify_job("sweeps", next_run_time=datetime.now(UTC) + pause)

    async def _prune(self) -> None:
        steady_for = time.monotonic() - self._steady_since
        is_steady = steady_for > self._prune_interval / 2 and not self._has_jumped()
        count = await retention.prune_expired(
            self._store,
            self._retention_seconds,
            longest_step=2 * self._prune_interval,
            is_clock_steady=is_steady,
            follows_log="deliveries" in self._intervals,
        )
        if count:
            log.info("history pruned", rows=count)

    def _has_jumped(self) -> bool:
        return abs(self._clock_offset() - self._offset) > SMALLEST_JUMP_SECONDS

    def _restart_timers(self) -> None:
        """APScheduler goes by the wall clock. Once that is set back, its timers are all far off."""
        log.warning("the clock has jumped", seconds=round(self._clock_offset() - self._offset))
        self._steady_since, self._offset = time.monotonic(), self._clock_offset()
        for job in self._scheduler.get_jobs():
            job.modify(next_run_time=datetime.now(UTC))

    def _clock_offset(self) -> float:
        return self._store.clock() - time.monotonic()
