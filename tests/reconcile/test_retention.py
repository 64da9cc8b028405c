"""What pruning forgets, and when it believes the clock."""

import time

import sqlalchemy as sa

from fixtures.github import faults
from store import retention
from store.db.records import table
from store.queue import troubles
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Event
from store.tables.pulls import Branch, Claim, HeadMove, Pull, Trigger
from store.tables.queue import Run
from store.tables.troubles import Failure, Holdup
from store.vocabulary import DAY, HOUR
from tests.support.harness import eventually

HISTORY = {Branch, Bundle, Claim, Delivery, Event, Failure, HeadMove, Holdup, Pull, Run, Trigger}


async def test_all_history_is_pruned_once_the_clock_is_steady(start, github, repo):
    github.unknown_reads, ahead = 0, 0
    hookstate = await start(settle_seconds=0, clock=lambda: time.time() + ahead)
    store = hookstate.store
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
    await store.write(troubles.note_holdup, repo.installation.id, "rate_limited", time.time())
    github.fail(faults.status(422), when=lambda request: "/web" in request.path)
    await hookstate.reconcile("protection", repository=repo.full_name)
    with github.quietly():
        repo.remove()
    await hookstate.reconcile("installations")
    await hookstate.reconcile("protection")
    await hookstate.idle(horizon=0)

    def stored(db):
        return {kind for kind in HISTORY if db.rows(sa.select(table(kind)).limit(1))}

    async def left_by_pruning(is_clock_steady):
        options = {"longest_step": HOUR, "follows_log": False, "is_clock_steady": is_clock_steady}
        await retention.prune_expired(store, 30 * DAY, **options)
        return await store.read(stored)

    assert await store.read(stored) == HISTORY
    assert await left_by_pruning(is_clock_steady=True) == HISTORY - {Failure}
    ahead = 40 * DAY
    assert await left_by_pruning(is_clock_steady=False) == HISTORY - {Failure}
    assert await left_by_pruning(is_clock_steady=True) <= {Run}, "bar the sweeps begun since"
