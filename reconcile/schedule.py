"""The timers: the four sweeps, and retention."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import ParamSpec

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from store import retention
from store.database import Store
from store.errors import Unavailable
from store.queue import runs
from store.vocabulary import JobName

P = ParamSpec("P")

RETRY_SECONDS = 2
LONGEST_PRUNE_INTERVAL_SECONDS = 3600

log = structlog.get_logger()


def _stoppable(job: Callable[P, Awaitable[None]]) -> Callable[P, Awaitable[None]]:
    """APScheduler cancels running jobs when it stops, and would log that as their failure."""

    async def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with suppress(asyncio.CancelledError):
            await job(*args, **kwargs)

    return run


@contextmanager
def scheduled(
    store: Store, intervals: Mapping[JobName, float], retention_seconds: float
) -> Iterator[None]:
    scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})

    @_stoppable
    async def sweep(job: JobName) -> None:
        # The store knows when the job last started, here or on another replica.
        try:
            due_at = await store.write(runs.start_if_due, job, intervals[job])
        except Unavailable:
            due_at = store.clock() + RETRY_SECONDS
        if scheduler.running:
            pause = timedelta(seconds=due_at - store.clock())
            scheduler.modify_job(job, next_run_time=datetime.now(UTC) + pause)

    @_stoppable
    async def prune() -> None:
        try:
            if count := await retention.prune(store, store.clock() - retention_seconds):
                log.info("history pruned", rows=count)
        except Unavailable as error:
            log.warning("history not pruned", error=str(error))

    now = datetime.now(UTC)
    for job, interval in intervals.items():
        scheduler.add_job(sweep, "interval", [job], id=job, seconds=interval, next_run_time=now)
    prune_interval = max(1, min(LONGEST_PRUNE_INTERVAL_SECONDS, retention_seconds / 10))
    scheduler.add_job(prune, "interval", seconds=prune_interval, next_run_time=now)
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown(wait=False)
