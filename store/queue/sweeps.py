"""Full sweeps: when each starts, and when one that failed counts as mended."""

from collections.abc import Mapping, Sequence
from typing import cast

from store.db.transaction import Transaction
from store.queries.health import CLOCK_SKEW_SECONDS
from store.queue import runs, troubles
from store.queue.fan_out import Page, fan_out, step
from store.queue.kinds import KINDS, WorkKind
from store.queue.work import APP, Subject, enqueue_each
from store.tables.installations import Repository
from store.tables.queue import Work
from store.tables.troubles import Failure
from store.vocabulary import HOUR, JobName

# A sweep that has stood still for this long is not waited for.
STALLED_SECONDS = HOUR


def start_due(tx: Transaction, intervals: Mapping[JobName, float]) -> float:
    """Of all the replicas whose timers fire, one starts each sweep. Returns when to look again.

    They start in one transaction, so that first sweeps share one listing of the installations.
    """
    return min(_start_if_due(tx, job, interval) for job, interval in intervals.items())


def _start_if_due(tx: Transaction, job: JobName, interval: float) -> float:
    state = runs.sweep_state(tx, job)
    # One that started in the future did so under a wrong clock, for which GitHub refuses the App.
    if state.started_at and -CLOCK_SKEW_SECONDS < tx.now - state.started_at < interval:
        return min(state.started_at, tx.now) + interval
    start_or_top_up(tx, job)
    return tx.now + interval


def start_or_top_up(tx: Transaction, job: JobName) -> None:
    """While a sweep is unfinished, what it has done is read again, with no second run to track."""
    state, kind = runs.sweep_state(tx, job), runs.FIRST_WORK[job]
    if state.run_id is None or tx.now > state.advanced_at + STALLED_SECONDS:
        runs.start(tx, job)
        return
    state.started_at = tx.now
    tx.put(state)
    if KINDS[kind].subject is Repository:
        fan_out(tx, _top_up_page, argument=kind)
    else:
        _top_up(tx, kind, [None])


def clear_failures(tx: Transaction, done: Sequence[Work]) -> None:
    """Once the retries have mended all that failed, the last sweep counts as having succeeded."""
    mended = [failure for work in done if (failure := tx.get(Failure, (work.kind, work.subject)))]
    for failure in mended:
        tx.delete(failure)
    for job in {failure.job for failure in mended}:
        state = runs.sweep_state(tx, job)
        if troubles.has_widespread_failure(tx, job):
            continue
        if state.succeeded_at or job != "installations":
            state.succeeded_at = state.finished_at
            state.last_error = state.last_error if troubles.has_failure(tx, job) else None
            tx.put(state)
        elif state.finished_at and not state.run_id:
            # The first sweep failed to find what there is to read, so it is made again.
            runs.start(tx, job)


@step("top up")
def _top_up_page(tx: Transaction, page: Page) -> None:
    _top_up(tx, cast(WorkKind, page.argument), page.repositories)


def _top_up(tx: Transaction, kind: WorkKind, subjects: Sequence[Subject]) -> None:
    """Work that is waiting keeps its due time, and so its place."""
    by_key = {(kind, each.id if each else APP): each for each in subjects}
    tx.preload(Work, by_key)
    done = [each for key, each in by_key.items() if not (work := tx.get(Work, key)) or work.lease]
    enqueue_each(tx, kind, done, KINDS[kind].priority)
