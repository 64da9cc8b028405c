"""`hookstate reconcile`: run jobs to completion, sharing the queue with any server."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from hookstate.background import in_background
from hookstate.connections import RECONCILING_IS_OFF, github_for
from hookstate.errors import Mistake
from hookstate.settings import Settings
from reconcile.fan_outs import continue_fan_outs
from reconcile.worker import Worker
from store.database import Store
from store.db.reader import Reader
from store.errors import NotFound
from store.queries import operations, repositories
from store.queue import clock_jumps, runs
from store.tables.installations import Installation
from store.tables.queue import Run
from store.vocabulary import DEFAULT_FACTORY, JobName

POLL_SECONDS = 0.05
# A secondary limit passes within this; an hourly quota is not worth a terminal's wait.
LONGEST_QUOTA_WAIT_SECONDS = 120
# GitHub usually needs a second ask to judge a conflict. Checks due this soon are waited for.
FOLLOW_UP_HORIZON_SECONDS, LONGEST_FOLLOW_UP_SECONDS = 5, 30


async def reconcile(
    settings: Settings,
    store: Store,
    jobs: Sequence[JobName],
    installation_id: int | None,
    repository: str | None,
) -> list[Run]:
    wanted = jobs, installation_id, repository
    async with github_for(settings, store) as github:
        if github is None:
            raise Mistake(RECONCILING_IS_OFF)
        await clock_jumps.mend(store)
        worker = Worker(store, github, settings)
        async with in_background(worker.run(), continue_fan_outs(store)):
            with _progress_bar() as show:
                done = []
                if await store.read(_must_discover, *wanted):
                    discovery = await _run(store, show, "installations")
                    if discovery.status != "succeeded":
                        if await store.read(_must_discover, *wanted):
                            return [discovery]
                        # Some other installation failed, which matters only if all were asked for.
                        done = [] if installation_id or repository else [discovery]
                done += [await _run(store, show, job, installation_id, repository) for job in jobs]
            if {"deliveries", "pulls"} & {*jobs}:
                await _follow_up(store)
    return done


def _must_discover(
    db: Reader, jobs: Sequence[JobName], installation_id: int | None, repository: str | None
) -> bool:
    """Whether what the jobs are to cover is unknown until the installations have been listed."""
    if repository:
        stored = repositories.named(db, repository)
        return stored is None or stored.removed
    if installation_id:
        return db.get(Installation, installation_id) is None
    return bool({"protection", "pulls"} & {*jobs}) and not (
        "installations" in jobs or repositories.app(db)
    )


async def _run(
    store: Store,
    show: Callable[[Run], None],
    job: JobName,
    installation_id: int | None = None,
    repository: str | None = None,
) -> Run:
    try:
        run = await store.write(runs.start, job, DEFAULT_FACTORY, installation_id, repository)
    except NotFound as error:
        raise Mistake(f"{error}; check the name, and that the App is installed there") from None
    while run.finished_at is None:
        await asyncio.sleep(POLL_SECONDS)
        run = await store.read(operations.find_run, DEFAULT_FACTORY, run.id)
        show(run)
        is_held_up = (run.waiting_until or 0) > store.clock() + LONGEST_QUOTA_WAIT_SECONDS
        if is_held_up and not await store.read(operations.has_work_within, 0):
            break
    return run


async def _follow_up(store: Store) -> None:
    give_up_at = store.clock() + LONGEST_FOLLOW_UP_SECONDS
    while store.clock() < give_up_at:
        if not await store.read(operations.has_work_within, FOLLOW_UP_HORIZON_SECONDS):
            return
        await asyncio.sleep(POLL_SECONDS)


@contextmanager
def _progress_bar() -> Iterator[Callable[[Run], None]]:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda run: bar.update(
            task, description=run.job, total=run.total, completed=run.done + run.failed
        )
