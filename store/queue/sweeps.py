"""Starting each job's full sweep when its interval has passed."""

from collections.abc import Mapping
from typing import cast

from store.db.transaction import Transaction
from store.queries.health import CLOCK_SKEW_SECONDS
from store.queue import runs
from store.queue.fan_out import Page, fan_out, step
from store.queue.kinds import KINDS, WorkKind
from store.queue.work import APP, enqueue, enqueue_each
from store.tables.installations import Repository
from store.tables.queue import Work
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
    if state.run_id and tx.now < state.advanced_at + STALLED_SECONDS:
        state.started_at = tx.now
        tx.put(state)
        _top_up(tx, runs.FIRST_WORK[job])
    else:
        runs.start(tx, job)
    return tx.now + interval


def _top_up(tx: Transaction, kind: WorkKind) -> None:
    """The last sweep is unfinished. Read again what it has done, with no second run to track."""
    if KINDS[kind].subject is Repository:
        fan_out(tx, _top_up_page, argument=kind)
    elif not tx.get(Work, (kind, APP)):
        enqueue(tx, kind, None, KINDS[kind].priority)


@step("top up")
def _top_up_page(tx: Transaction, page: Page) -> None:
    kind = cast(WorkKind, page.argument)
    tx.preload(Work, ((kind, each.id) for each in page.repositories))
    done = [each for each in page.repositories if not tx.get(Work, (kind, each.id))]
    enqueue_each(tx, kind, done, KINDS[kind].priority)
