"""Sweeps: the first ones, large ones, and those that wait for quota."""

import pytest
import sqlalchemy as sa

from fixtures.github import faults
from store.db.records import table
from store.queries import operations, repositories
from store.queue import fan_out, runs, sweeps
from store.queue.kinds import KINDS
from store.tables.queue import FanOut, Run, RunItem, Work
from tests.support.clock import MovableClock
from tests.support.harness import eventually, serving

MANY = 2 * fan_out.PAGE_SIZE + 10


async def count(hookstate, kind):
    statement = sa.select(sa.func.count()).select_from(table(kind))
    return await hookstate.store.read(lambda db: db.column(statement)[0])


def install(github, account, repositories):
    with github.quietly():
        installation = github.install(account)
        for n in range(repositories):
            installation.add_repository(f"service-{n}").protect()
    return installation


def asks_for_pulls(request):
    return "pullRequests" in request.query


@pytest.mark.parametrize("failed_calls", [0, 3], ids=["at-once", "after-an-outage"])
async def test_the_first_sweeps_wait_for_what_they_find(
    tmp_path, github, database_url, failed_calls
):
    github.unknown_reads = 0
    with github.quietly():
        for repo in install(github, "acme", 3).repositories.values():
            repo.open_pull()
    github.fail(faults.SERVER_ERROR, "/app/installations", times=failed_calls)
    gate = github.hold(when=asks_for_pulls)
    async with serving(tmp_path, github, database_url=database_url) as hookstate:
        await gate.reached()
        health = {each["name"]: each for each in (await hookstate.health())["dependencies"]}
        assert health["pulls"]["message"] == "the first sweep has not finished"

        gate.release()
        await hookstate.swept()

        found = {run["job"]: run for run in (await hookstate.every("/v1/reconcile-runs"))[::-1]}
        # Each repository. A sweep that had to find them also counts the two listings.
        reads = 3 if failed_calls else 5
        assert found["pulls"]["counts"] == {"total": reads, "done": reads, "failed": 0}
        assert found["protection"]["counts"]["done"] >= reads
        health = await hookstate.health()
        assert health["status"] == "healthy"
        assert all(each["lastGoodReadAt"] for each in health["dependencies"][1:])
    listings = [each for each in github.requests if each.route == "/app/installations"]
    if not failed_calls:
        assert (len(listings), sum(map(asks_for_pulls, github.requests))) == (1, 1)


async def test_a_large_sweep_begins_in_pages_and_does_not_pile_up(start, github):
    acme, labs = install(github, "acme", MANY), install(github, "labs", 1)
    hookstate = await start(github_limit_factor=1000)

    first_page = await hookstate.store.write(runs.start, "pulls")
    assert (first_page.total, first_page.finished_at) == (fan_out.PAGE_SIZE, None)
    await hookstate.idle()
    run = (await hookstate.get(f"/v1/reconcile-runs/{first_page.id}")).data
    assert (run["status"], run["counts"]["done"]) == ("succeeded", MANY + 1)

    acme.quota["graphql"].used = acme.quota["graphql"].limit - 100
    sizes = []
    for _ in range(3):
        github.requests.clear()
        await hookstate.store.write(sweeps.start_due, {"pulls": 0})
        await hookstate.idle()
        sizes.append([await count(hookstate, kind) for kind in (Run, RunItem)])
        assert labs.id in {each.installation_id for each in github.requests}, "it goes on"
    assert sizes[0] == sizes[1] == sizes[2]
    assert 0 < await count(hookstate, Work) <= MANY


async def test_a_fan_out_asked_for_on_the_way_reaches_every_repository_again(start, github):
    hookstate = await start(reconciling=False)
    acme = github.install("acme")
    for n in range(fan_out.PAGE_SIZE + 1):
        acme.add_repository(f"service-{n}")
    await github.deliver()
    seen = []

    @fan_out.step("note")
    def note(tx, page):
        seen.extend(each.id for each in page.repositories)

    def twice(tx):
        fan_out.fan_out(tx, note, acme.id)
        fan_out.fan_out(tx, note, acme.id)

    async def is_over():
        return not await hookstate.store.read(fan_out.unfinished)

    await hookstate.store.write(twice)
    await eventually(is_over)

    assert seen == 2 * sorted(acme.repositories)


async def test_a_fan_out_that_keeps_failing_slows_no_other(start):
    hookstate, pages = await start(reconciling=False), []

    @fan_out.step("again and again")
    def ask_again(tx, page):
        pages.append(page)
        if len(pages) < 20:
            tx.put(FanOut(step=ask_again.name, **fields))

    def begin(tx):
        for name in ("a step that nobody declared", ask_again.name):
            tx.put(FanOut(step=name, **fields))

    async def is_reported():
        return (await hookstate.health())["dependencies"][0]["status"] == "degraded"

    fields = {"installation_id": 0, "argument": "", "factory": "default", "cause": "{}"}
    await hookstate.store.write(begin)
    await eventually(is_reported)

    assert len(pages) == 20


async def test_a_run_for_one_repository_rereads_the_app(hookstate, github, repo):
    github.app_permissions = github.app_permissions | {"pages": "write"}

    await hookstate.reconcile("installations", repository=repo.full_name)

    app = await hookstate.store.read(repositories.app)
    assert app.permissions["pages"] == "write"


async def test_a_short_limit_pauses_a_sweep_and_leaves_its_order(start, github):
    acme, clock = install(github, "acme", 6 * KINDS["pulls"].batch), MovableClock()
    hookstate = await start(clock=clock, github_limit_factor=1000)
    limit = github.fail(faults.secondary_limit(retry_after=90), "/graphql", times=3)
    run = await hookstate.store.write(runs.start, "pulls")

    async def stored():
        return await hookstate.store.read(operations.find_run, "default", run.id)

    async def is_paused():
        queue = await hookstate.store.read(lambda db: db.records(Work, sa.select(table(Work))))
        return (await stored()).waiting_until and not any(work.lease for work in queue) and queue

    async def has_finished():
        return (await stored()).finished_at

    queue = await eventually(is_paused)
    assert {work.due_at for work in queue} == {run.created_at}
    limit.clear()
    clock.skipped = 91
    await eventually(has_finished)
    assert (await stored()).done == len(acme.repositories)
