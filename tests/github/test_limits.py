"""GitHub's limits, shared between replicas: blocks, the minute's budget, and a clock that jumps."""

import asyncio
import math
import sqlite3
from contextlib import closing, suppress
from typing import Any

import pytest

from fixtures.github import faults
from fixtures.github.secondary_limits import SecondaryLimits
from ingest.shapes import Ref
from reconcile.github.budget import WRITE_PAUSE_SECONDS
from reconcile.github.failures import Wait
from reconcile.github.limits import MinuteLimits
from store.db import sqlite
from store.vocabulary import DAY, Priority
from tests.support.github_client import by_graphql, by_rest, client_of, is_a_read
from tests.support.harness import serving
from tests.support.simulation import StillClock

NAMES = "query($ids: [ID!]!) { nodes(ids: $ids) { id } }"


async def test_a_retry_after_that_verify_meets_holds_every_replica(
    conflict, github, tmp_path, database_url
):
    hookstate, _, trigger = conflict
    async with serving(tmp_path, github, database_url=database_url, settle_seconds=0) as other:
        await other.idle()
        github.fail(faults.secondary_limit(retry_after=600), "/graphql")
        assert (await hookstate.verify(trigger)).refusal == (503, "github_unavailable")
        github.requests.clear()

        answer = await other.verify(trigger)

        assert answer.refusal == (503, "github_unavailable")
        assert "secondary rate limit" in answer.error["message"]
        assert not any(request.installation_id and request.cost for request in github.requests)
        assert (await other.health())["status"] == "degraded"


@pytest.mark.sqlite
async def test_a_retry_after_is_kept_while_the_store_takes_no_write(
    connected, github, repo, tmp_path, monkeypatch
):
    monkeypatch.setattr(sqlite, "LOCK_WAIT_SECONDS", 0.01)
    clock = StillClock()
    one, other = await connected(clock=clock), await connected(clock=clock)
    failure = github.fail(faults.secondary_limit(600), when=is_a_read, times=math.inf)

    with closing(sqlite3.connect(tmp_path / "shared/hookstate.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        for _ in range(2):
            with pytest.raises(Wait):
                await by_rest(one, repo)
    clock.advance(WRITE_PAUSE_SECONDS)
    for api in (one, other):
        with pytest.raises(Wait):
            await by_rest(api, repo)

    assert failure.hits == 1


async def test_a_limit_on_the_app_holds_every_replicas_minting(connected, github, repo):
    one, other = await connected(), await connected()
    github.fail(faults.secondary_limit(retry_after=600), "/app")
    with pytest.raises(Wait):
        await one.app.get("/app", Ref)
    with pytest.raises(Wait):
        await by_rest(other, repo)
    assert len(github.requests) == 1


async def test_a_spent_quota_holds_only_its_own_resource(connected, github, repo):
    one, other = await connected(), await connected()
    github.fail(faults.primary_limit(900), "/users/{username}")
    github.fail(faults.primary_limit(900), when=is_a_read)
    with pytest.raises(Wait):
        await one.anonymous.get("/users/acme", Ref)
    for api in (one, other):
        with pytest.raises(Wait, match="for installation ID"):
            await by_rest(api, repo)
    assert await by_graphql(other, repo)


async def test_a_clock_that_jumps_a_day_and_comes_back(connected, github, repo):
    clock = github.machine_time = StillClock()
    # Six calls fill the share of `verify` by number. In a short minute, their real time would.
    limits = MinuteLimits(factor=0.01, minute=600)
    api = await connected(clock=clock, limits=limits)
    quota = repo.installation.quota["core"]
    clock.advance(DAY)
    quota.renew_if_due()
    quota.used = quota.limit // 2
    for _ in range(5):
        await by_rest(api, repo)
    github.fail(faults.secondary_limit(retry_after=30), when=is_a_read)
    with pytest.raises(Wait):
        await by_rest(api, repo)
    clock.advance(-DAY)

    for each, seconds in [(await connected(clock=clock), 30), (api, 10)]:
        with pytest.raises(Wait) as wait:
            await by_rest(each, repo)
        assert wait.value.until == pytest.approx(clock() + seconds, abs=1)
        clock.advance(20)

    clock.advance(limits.minute + limits.slot)
    assert await by_rest(api, repo)
    assert await by_rest(api, repo, Priority.SWEEP)
    assert github.tokens[-1].minted_at < clock()


async def test_replicas_share_the_minutes_requests(connected, github, repo):
    clock = StillClock()
    limits = MinuteLimits(factor=0.1)
    replicas = [await connected(clock=clock, limits=limits) for _ in range(2)]

    async def calls_until_paced(priority):
        before = len(github.requests)
        for api in replicas * 45:
            try:
                await client_of(api, repo, priority).get("/users/acme", Ref)
            except Wait as wait:
                assert wait.is_pacing  # noqa: PT017
                break
        return len(github.requests) - before

    swept = await calls_until_paced(Priority.SWEEP)
    assert 45 <= swept <= 45 + len(replicas) * 3
    assert await by_rest(replicas[0], repo, Priority.VERIFY)
    clock.advance(64)
    assert await by_rest(replicas[1], repo, Priority.SWEEP)


async def test_a_job_that_has_begun_waits_for_the_next_minute(connected, github, repo):
    clock = StillClock()
    api = await connected(clock=clock, limits=MinuteLimits(factor=0.001))
    job = client_of(api, repo, Priority.SWEEP)
    await job.get("/users/acme", Ref)
    waiting = asyncio.create_task(job.get("/users/acme", Ref))
    assert await by_graphql(api, github.install("labs").add_repository("api"))
    assert not waiting.done()
    clock.advance(64)
    assert await waiting == Ref(repo.account.id)


@pytest.mark.parametrize(("factor", "speed"), [(1, 120), (1000, 40)])
async def test_three_replicas_sweep_at_githubs_speed(connected, github, repo, factor, speed):
    """Without the budget, the same sweeps draw the simulator's limit."""
    is_limited = factor > 1
    simulated = github.secondary_limits = SecondaryLimits(speed)
    replicas = [await connected(limits=MinuteLimits(factor, minute=60 / speed)) for _ in range(3)]
    batches = list(range(24))

    async def sweep(api):
        while batches and not simulated.refusals:
            with suppress(Wait):
                client = client_of(api, repo, Priority.SWEEP)
                await client.graphql(NAMES, Any, ids=[repo.node_id] * 50)
                del batches[-1:]

    await asyncio.gather(*(sweep(api) for api in replicas * 3))

    assert bool(simulated.refusals) is is_limited
    assert is_limited or await by_graphql(replicas[0], repo)


async def test_a_burst_stays_below_the_limit_on_concurrent_requests(api, github, repo):
    github.latency = 0.1
    assert all(await asyncio.gather(*(by_rest(api, repo) for _ in range(60))))
    assert github.peak_concurrency <= 40


async def test_a_demand_to_wait_for_ever_is_not_met(api, github, repo):
    github.fail(faults.secondary_limit(retry_after=10**12), when=is_a_read, times=math.inf)
    with pytest.raises(Wait) as wait:
        await by_rest(api, repo)
    assert wait.value.until < api.clock() + 2 * 3600
