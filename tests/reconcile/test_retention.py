"""What pruning forgets, and when it believes the clock."""

import time

import sqlalchemy as sa

from fixtures.github import faults
from hookstate.connections import store_for
from store import retention
from store.db.records import table
from store.queue import troubles
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Event
from store.tables.pulls import Branch, Claim, HeadMove, Pull, Trigger
from store.tables.queue import Run
from store.tables.troubles import Failure, Holdup
from store.vocabulary import DAY, HOUR
from tests.support.clock import MovableClock
from tests.support.harness import eventually, serving

HISTORY = {Branch, Bundle, Claim, Delivery, Event, Failure, HeadMove, Holdup, Pull, Run, Trigger}


async def make_history(hookstate, github, repo):
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    pull = repo.open_pull(base="release", conflicting=True)
    await github.deliver()
    [trigger] = await eventually(hookstate.triggers)
    claim = {"holder": "one", "seconds": 60}
    assert (await hookstate.post(f"/v1/conflict-triggers/{trigger['id']}/claim", claim)).data
    pull.push()
    repo.push("release")
    pull.close()
    repo.delete_branch("release")
    await github.deliver()
    holdup = repo.installation.id, "rate_limited", time.time()
    await hookstate.store.write(troubles.note_holdup, *holdup)
    github.fail(faults.status(422), when=lambda request: "/web" in request.path)
    await hookstate.reconcile("protection", repository=repo.full_name)
    with github.quietly():
        repo.remove()
    await hookstate.reconcile("installations")
    await hookstate.reconcile("protection")
    await hookstate.idle(horizon=0)


def stored(db):
    return {kind for kind in HISTORY if db.rows(sa.select(table(kind)).limit(1))}


async def left_by_pruning(store, is_clock_steady):
    options = {"longest_step": HOUR, "follows_log": False, "is_clock_steady": is_clock_steady}
    await retention.prune_expired(store, 30 * DAY, **options)
    return await store.read(stored)


async def test_all_history_is_pruned_once_the_clock_is_steady(tmp_path, github, repo, database_url):
    github.unknown_reads, clock = 0, MovableClock()
    async with serving(tmp_path, github, database_url=database_url, settle_seconds=0) as hookstate:
        await hookstate.swept()
        await make_history(hookstate, github, repo)

    # The service has stopped, for it would answer a jump of the clock with sweeps of its own.
    async with store_for(hookstate.service.settings, clock=clock) as store:
        assert await store.read(stored) == HISTORY
        assert await left_by_pruning(store, is_clock_steady=True) == HISTORY - {Failure}
        clock.skipped = 40 * DAY
        assert await left_by_pruning(store, is_clock_steady=False) == HISTORY - {Failure}
        assert await left_by_pruning(store, is_clock_steady=True) == set()
