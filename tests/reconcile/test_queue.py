"""The durable work queue, and the invariants that the database itself guards."""

import dataclasses

import pytest
from msgspec.structs import replace

from reconcile.jobs import load_jobs
from store.facts.protection import DefaultBranchRead
from store.queue import leases, runs
from store.queue.kinds import KINDS
from store.queue.leases import LEASE_SECONDS, Done, Lane, LeaseLost
from store.tables.deliveries import Delivery
from store.tables.pulls import Trigger
from store.vocabulary import Priority
from tests.support.harness import eventually, serving
from tests.support.simulation import simulating

pytestmark = pytest.mark.database

# In SQLite's words, and in PostgreSQL's.
DUPLICATE = "UNIQUE constraint failed|duplicate key value"


@pytest.fixture
async def simulation(tmp_path):
    async with simulating(tmp_path) as simulation:
        yield simulation


async def approvals(simulation):
    return (await simulation.hookstate.access(simulation.repositories[0]))["protection"][
        "requiredApprovals"
    ]


async def test_a_burst_during_a_read_earns_exactly_one_more(simulation):
    await simulation.hold("protection", "/graphql")
    simulation.github.requests.clear()
    ruleset = simulation.repositories[0].add_ruleset()
    for count in range(2, 51):
        ruleset.edit(approvals=count)
    await simulation.deliver()

    await simulation.release()

    assert await approvals(simulation) == 50
    assert sum("query Protection" in each.query for each in simulation.github.requests) == 1


@pytest.mark.parametrize("is_in_hand", [False, True], ids=["waiting", "in-hand"])
async def test_work_survives_a_restart(tmp_path, github, repo, database_url, is_in_hand):
    def life(**settings):
        return serving(tmp_path, github, database_url=database_url, **settings)

    pull = repo.open_pull()
    github.forget()
    async with life() as hookstate:
        await hookstate.swept()
    async with life(reconciling=is_in_hand):
        gate = github.hold("/graphql")
        repo.push("main", conflicts=[pull])
        assert await github.deliver() == [202]
        if is_in_hand:
            await gate.reached()
        gate.clear()

    async with life() as hookstate:
        [trigger] = await eventually(hookstate.triggers, seconds=LEASE_SECONDS - 3)

        assert trigger["headSha"] == pull.head_sha
        assert len(await hookstate.every("/v1/reconcile-runs")) == 4, "only the first sweeps ran"


async def test_an_expired_lease_is_taken_over_and_its_old_holder_cannot_commit(simulation):
    [repo], store = simulation.repositories, simulation.hookstate.store

    def enqueue_and_lease(tx):
        runs.start(tx, "protection")
        return leases.acquire(tx, "protection", Lane(repo.installation.id, Priority.SWEEP))

    lease = await store.write(enqueue_and_lease)
    stale = DefaultBranchRead(repo.id, "stale")
    finish = (leases.finish, lease, {repo.id: [stale]}, {repo.id: Done()})
    with simulation.github.quietly():
        repo.add_ruleset(approvals=2)
    simulation.wait(LEASE_SECONDS - 1)
    await simulation.hookstate.reconcile("pulls")
    assert await approvals(simulation) is None, "nobody else may read while the lease lasts"

    gate = simulation.github.hold("/graphql")
    simulation.wait(2)
    await store.write(lambda tx: None)
    await gate.reached()
    with pytest.raises(LeaseLost):
        await store.write(*finish)
    gate.release()
    await simulation.work()
    with pytest.raises(LeaseLost):
        await store.write(*finish)

    assert await approvals(simulation) == 2
    assert "repository.default_branch_changed" not in await simulation.hookstate.event_types()


async def test_the_database_refuses_a_second_live_trigger(simulation):
    [live] = await simulation.hookstate.triggers()

    def add_twin(tx, **changes):
        tx.append(replace(tx.one(Trigger, live["id"]), serial=tx.next_serial(), **changes))

    with pytest.raises(Exception, match=DUPLICATE):
        await simulation.hookstate.store.write(add_twin, id="live")
    await simulation.hookstate.store.write(
        add_twin, id="ended", ended_at=1.0, end_reason="resolved"
    )

    assert await simulation.hookstate.triggers() == [live]


async def test_the_database_refuses_a_second_row_for_a_delivery(start, github):
    hookstate = await start(reconciling=False)
    github.ping()
    [ping] = github.outbox
    await github.deliver()

    with pytest.raises(Exception, match=DUPLICATE):
        await hookstate.store.write(lambda tx: tx.append(tx.one(Delivery, ping.guid)))

    assert await github.deliver(ping) == [200]


def test_a_kind_of_work_without_a_job_stops_the_start(monkeypatch):
    monkeypatch.setitem(KINDS, "new", dataclasses.replace(KINDS["pulls"], job="pulls:forgotten"))

    with pytest.raises(AttributeError, match="forgotten"):
        load_jobs()
