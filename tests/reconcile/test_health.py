"""What health says while things go wrong, to whom, and that nothing stays stuck."""

import json
import math
import time
from datetime import datetime

import pytest
import sqlalchemy as sa

from fixtures.github import faults
from hookstate.reports import health
from reconcile import worker
from store.queries import operations
from store.queries.operations import Progress
from store.queue import sweeps
from store.tables.queue import SweepState, Work
from store.vocabulary import DAY, HOUR
from tests.support.clock import MovableClock
from tests.support.harness import eventually


async def dependency(hookstate, name):
    [found] = [each for each in (await hookstate.health())["dependencies"] if each["name"] == name]
    return found


async def once_degraded(hookstate, name):
    async def degraded():
        found = await dependency(hookstate, name)
        return found if found["status"] == "degraded" else None

    return await eventually(degraded)


async def once_healthy(hookstate):
    async def is_healthy():
        return (await hookstate.health())["status"] == "healthy"

    await eventually(is_healthy)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


async def test_a_rate_limit_shows_since_when_and_until_when(start, github, repo):
    clock = MovableClock()
    hookstate = await start(clock=clock)
    await hookstate.tenant("blue", "elsewhere")
    github.fail(faults.secondary_limit(retry_after=90), "/graphql")
    began = time.time()

    await hookstate.post("/v1/reconcile-runs", {"job": "pulls"})

    found = await once_degraded(hookstate, "github")
    assert found["message"] == "GitHub's rate limit holds up reads"
    assert began <= seconds(found["since"]) <= seconds(found["until"]) - 80 <= time.time() + 10
    assert (await hookstate.service.health("blue")).status == "healthy"
    clock.skipped = 91
    await once_healthy(hookstate)


async def test_a_hang_shows_before_any_read_has_failed(start, github, repo, monkeypatch):
    monkeypatch.setattr(worker, "RENEW_SECONDS", 0.3)
    clock = MovableClock()
    hookstate = await start(clock=clock)
    gate = github.hold("/graphql")
    await hookstate.post("/v1/reconcile-runs", {"job": "pulls"})
    await gate.reached()
    clock.skipped = worker.HANG_SECONDS

    assert (await once_degraded(hookstate, "github"))["message"] == "GitHub is not answering"

    gate.release()
    await hookstate.idle()
    assert (await hookstate.health())["status"] == "healthy"


async def test_an_outage_shows_its_cause_and_ends_with_the_retries(start, github, repo):
    clock = MovableClock()
    hookstate = await start(clock=clock)
    before = await dependency(hookstate, "installations")
    outage = github.fail(faults.status(500, "acme broke it"), times=math.inf)

    assert (await hookstate.reconcile("installations"))["status"] == "failed"

    during = await dependency(hookstate, "installations")
    assert during["message"] == "GitHub is failing or out of reach"
    assert during["lastGoodReadAt"] == before["lastGoodReadAt"] < during["since"]
    assert "acme broke it" in (await hookstate.cli("status")).out

    outage.clear()
    await clock.skip(hookstate, 5)
    await once_healthy(hookstate)
    assert (await dependency(hookstate, "installations"))["lastGoodReadAt"] >= during["since"]


async def test_an_unreadable_repository_concerns_only_those_who_have_it(start, github, repo):
    with github.quietly():
        repo.installation.add_repository("api")
    hookstate = await start()
    await hookstate.tenant("blue", "acme/web")
    await hookstate.tenant("green", "acme/api")
    refusal = github.fail(faults.status(422, "No"), when=lambda r: "/web" in r.path, times=math.inf)

    await hookstate.reconcile("protection", repository="acme/web")

    blue = await hookstate.service.health("blue")
    assert blue.status == "degraded"
    assert blue.dependencies[1].message.startswith("acme/web cannot be read (GitHub answered 422")
    assert (await hookstate.service.health("green")).status == "healthy"
    assert (await hookstate.health())["status"] == "healthy"
    status = json.loads((await hookstate.cli("status", "--json")).out)["data"]
    assert [each["repository"] for each in status["failingReads"]] == ["acme/web"]

    refusal.clear()
    await hookstate.reconcile("protection", repository="acme/web")
    assert (await hookstate.service.health("blue")).status == "healthy"


async def test_an_installation_that_is_always_refused_concerns_no_other(start, github, repo):
    with github.quietly():
        labs = github.install("labs")
    refusal = faults.status(403, "The organization has an IP allow list enabled")
    github.fail(refusal, "/installation/repositories", installation=labs, times=math.inf)
    hookstate = await start()
    await hookstate.tenant("blue", "acme")
    gate = github.hold("/graphql")

    await hookstate.post("/v1/reconcile-runs", {"job": "pulls"})
    await gate.reached()

    blue = await hookstate.service.health("blue")
    assert [each.message for each in blue.dependencies] == ["ok"] * 6
    assert all(each.last_good_read_at for each in blue.dependencies[1:])
    assert (await dependency(hookstate, "installations"))["message"] == "GitHub refuses requests"


@pytest.mark.parametrize(
    ("advanced_ago", "expected"),
    [
        pytest.param(5, "ok; a sweep takes 20 min, longer than its interval", id="getting-on"),
        pytest.param(700, "overdue", id="standing-still"),
    ],
)
def test_health_allows_for_a_sweep_longer_than_its_interval(advanced_ago, expected):
    now = 10_000
    job = SweepState(name="pulls", complete_as_of=now - 2300, advanced_at=now - advanced_ago)
    job.finished_at = job.succeeded_at = now - 1100
    evidence = health.HealthEvidence(Progress({"pulls": job}, None), [], is_catching_up=True)

    assert health.assess(evidence, {"pulls": 300}, now).dependencies[-1].message == expected


async def test_an_sql_error_is_shown_and_outlived(hookstate, github, repo):
    async def rename(old, new):
        statement = sa.text(f"ALTER TABLE {old} RENAME TO {new}")
        await hookstate.store.write(lambda tx: tx.rows(statement))

    await rename("run_items", "mislaid")
    repo.open_pull(conflicting=True)
    await github.deliver()

    assert "hookstate's log" in (await once_degraded(hookstate, "store"))["message"]
    status = json.loads((await hookstate.cli("status", "--json")).out)["data"]
    assert status["health"]["dependencies"][0]["status"] == "degraded"

    await rename("mislaid", "run_items")
    await eventually(hookstate.triggers)


async def test_no_row_in_the_queue_stops_the_worker(hookstate, github, repo):
    def add_strange_rows(tx):
        for kind, subject in [("unheard of", 1), ("pulls", 404), ("installation", 2**63 - 1)]:
            tx.put(Work(kind=kind, subject=subject, installation_id=2**62, priority=0, due_at=0))

    await hookstate.store.write(add_strange_rows)
    repo.open_pull(conflicting=True)
    [delivery] = github.forget()
    payload = delivery.payload
    payload["installation"]["id"], payload["repository"]["id"] = 2**62, 2**62
    assert (await hookstate.send("pull_request", payload)).status == 202
    await github.deliver(delivery)

    assert len(await eventually(hookstate.triggers)) == 1


async def test_a_clock_that_was_40_days_ahead_leaves_nothing_behind(start, github, repo):
    clock = MovableClock()
    hookstate = await start(clock=clock, pulls_interval=HOUR)
    events = await hookstate.events()

    async def pulls_sweep():
        return (await hookstate.store.read(operations.progress)).jobs["pulls"]

    async def has_swept_in_the_future():
        return (await pulls_sweep()).started_at > time.time() + DAY

    async def has_swept_since():
        sweep = await pulls_sweep()
        return began < sweep.started_at <= sweep.finished_at < time.time()

    outage = github.fail(faults.SERVER_ERROR, times=math.inf)
    clock.skipped = 40 * DAY
    await eventually(has_swept_in_the_future)
    repo.open_pull(conflicting=True)
    await github.deliver()
    await once_degraded(hookstate, "pulls")
    outage.clear()
    clock.skipped, began = 0, time.time()

    await eventually(has_swept_since)
    await eventually(hookstate.triggers)
    await once_healthy(hookstate)
    assert (await hookstate.store.read(operations.totals)).last_delivery_at is None
    assert (await hookstate.events())[: len(events)] == events
    assert await hookstate.store.write(sweeps.start_due, {"pulls": HOUR}) < time.time() + HOUR
