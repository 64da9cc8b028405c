"""Recovering, from GitHub's delivery log, what never arrived."""

import math
import time

import pytest

from fixtures.github import faults
from reconcile.jobs.deliveries import OVERLAP_SECONDS, PASSES_BEFORE_REREADING, PATIENT_PASSES
from store import retention
from store.vocabulary import DAY
from tests.support.harness import eventually

LOG = "/app/hook/deliveries"
PAYLOAD = "/app/hook/deliveries/{delivery_id}"


@pytest.fixture
async def hookstate(start, github, repo):
    github.unknown_reads = 0
    return await start(settle_seconds=0)


@pytest.fixture
async def pull(hookstate, github, repo):
    """Delivered, with the watermark just past it."""
    pull = repo.open_pull(from_fork=True)
    await github.deliver()
    await hookstate.reconcile("deliveries")
    await hookstate.idle(horizon=0)
    github.requests.clear()
    return pull


def calls(github, route):
    return [request for request in github.requests if request.route == route]


def is_for(attempt):
    return lambda request: request.path.endswith(f"/{attempt.id}")


async def announced_heads(hookstate):
    return [e["data"]["headSha"] for e in await hookstate.events(type="pull_request.head_moved")]


async def full_sweeps(hookstate):
    return sum(run["job"] == "pulls" for run in await hookstate.every("/v1/reconcile-runs"))


def hold_checks(github):
    """So that only the log can tell of a head move."""
    return github.hold(when=lambda request: "query Check" in request.query)


async def test_an_outage_over_several_pages_is_recovered_in_order(hookstate, github, repo, pull):
    hold_checks(github)
    heads = []
    for status in (0, 503, 202) * 4:
        heads.append(pull.push())
        github.lose(status=status)
        for _ in range(20):
            github.ping()
        github.lose(status=200)
        github.advance(OVERLAP_SECONDS)

    assert (await hookstate.reconcile("deliveries"))["status"] == "succeeded"

    assert await announced_heads(hookstate) == heads
    assert [move["after"] for move in await hookstate.head_moves(repo, pull.number)] == heads
    assert (len(calls(github, LOG)), len(calls(github, PAYLOAD))) == (3, 12)

    github.requests.clear()
    await hookstate.reconcile("deliveries")
    assert (len(calls(github, LOG)), len(calls(github, PAYLOAD))) == (3, 0), "two more pages"


@pytest.mark.parametrize("a_minute", [20, 100])
async def test_an_attempt_that_is_logged_late_is_recovered(hookstate, github, pull, a_minute):
    hold_checks(github)
    pull.push()
    github.lose(appears_after=300)
    github.tick, pages, recovered_after = 1e-9, [], None
    for minute in range(1, 12):
        for _ in range(a_minute):
            github.advance(60 / a_minute)
            github.ping()
            github.lose(status=200)
        github.advance(0.01)
        github.requests.clear()
        await hookstate.reconcile("deliveries")
        pages.append(len(calls(github, LOG)))
        if await announced_heads(hookstate):
            recovered_after = recovered_after or minute

    assert recovered_after in ([5] if a_minute == 20 else range(5, 11))
    new_pages = 1 + 2 * a_minute // 100
    assert sorted(pages)[-3] <= new_pages + 2, "all but the full looks back"


async def test_a_pruned_delivery_is_not_fetched_again(hookstate, github, pull):
    hold_checks(github)
    pull.push()
    github.lose()
    await hookstate.reconcile("deliveries")
    await retention.prune(hookstate.store, time.time() + 1)
    github.requests.clear()

    await hookstate.reconcile("deliveries")

    assert (await hookstate.cli("deliveries", "list")).out == "No deliveries.\n"
    assert (calls(github, PAYLOAD), await hookstate.events()) == ([], [])


async def test_only_the_failures_between_successes_are_fetched(hookstate, github, repo, pull):
    heads = []
    for _ in range(3):
        heads.append(pull.push())
        github.lose()
        heads.append(pull.push())
        await github.deliver()

    await hookstate.reconcile("deliveries")

    assert [move["after"] for move in await hookstate.head_moves(repo, pull.number)] == heads
    assert (await hookstate.pull(repo, pull.number))["headSha"] == heads[-1]
    assert len(calls(github, PAYLOAD)) == 3


async def test_a_delivery_is_applied_once_however_often_it_was_tried(hookstate, github, pull):
    pull.push()
    lost = github.lose()
    github.lose(lost)
    await hookstate.reconcile("deliveries")

    assert await github.deliver(lost) == [200]
    assert await announced_heads(hookstate) == [pull.head_sha]
    assert len(calls(github, PAYLOAD)) == 1


async def test_the_watermark_never_passes_what_was_not_applied(hookstate, github, pull):
    hold_checks(github)
    heads = []
    for _ in range(3):
        github.advance(2 * OVERLAP_SECONDS)
        heads.append(pull.push())
        github.lose()
    failure = github.fail(faults.status(422), when=is_for(github.attempts[-2]), times=math.inf)

    assert (await hookstate.reconcile("deliveries"))["status"] == "failed"
    assert await announced_heads(hookstate) == heads[:1]

    failure.clear()
    assert (await hookstate.reconcile("deliveries"))["status"] == "succeeded"
    assert await announced_heads(hookstate) == heads


async def test_a_payload_that_keeps_failing_is_given_up_for_one_sweep(
    hookstate, github, repo, pull
):
    before = await full_sweeps(hookstate)
    pull.push()
    github.lose()
    github.fail(faults.status(422), when=is_for(github.attempts[-1]), times=math.inf)
    pull.close()
    [behind] = github.lose()

    async def passes(count):
        return [(await hookstate.reconcile("deliveries"))["status"] for _ in range(count)]

    statuses = await passes(PASSES_BEFORE_REREADING + 1)
    await hookstate.idle(horizon=0)
    assert (await hookstate.pull(repo, pull.number))["state"] == "closed", "state does not wait"
    statuses += await passes(PATIENT_PASSES + 2 - len(statuses))

    assert statuses == ["failed"] * PATIENT_PASSES + ["succeeded"] * 2
    assert await github.deliver(behind) == [200]
    assert await full_sweeps(hookstate) == before + 1


async def test_a_listing_that_breaks_off_loses_nothing(hookstate, github, pull):
    pull.push()
    for _ in range(100):
        github.advance(1)
        github.ping()
        github.lose()
    github.fail(faults.status(422), LOG, when=lambda request: "cursor" in request.params)

    assert (await hookstate.reconcile("deliveries"))["status"] == "failed"
    assert (await hookstate.reconcile("deliveries"))["status"] == "succeeded"
    assert await announced_heads(hookstate) == [pull.head_sha]


async def test_it_keeps_up_with_no_webhook_at_all(start, github):
    github.unknown_reads = 0
    hookstate = await start(settle_seconds=0, deliveries_interval=0.2)
    pull = github.install("acme").add_repository("web").open_pull(conflicting=True)
    github.lose()
    await eventually(hookstate.triggers)

    pull.close()
    github.lose()
    [ended] = await eventually(lambda: hookstate.triggers(state="ended"))
    assert ended["endReason"] == "closed"


async def test_a_gap_is_reported_and_closed_by_a_sweep(hookstate, github, repo, pull):
    repo.push("main", conflicts=[pull])
    github.lose()
    github.advance(4 * DAY)
    github.ping()
    github.lose()
    sweep = github.hold(when=lambda request: "query Listing" in request.query)

    await hookstate.reconcile("deliveries")
    await sweep.reached()
    health = await hookstate.health()
    assert any("deliveries were lost" in each["message"] for each in health["dependencies"])

    sweep.release()
    await hookstate.idle(horizon=0)
    assert len(await hookstate.triggers()) == 1
    assert (await hookstate.health())["status"] == "healthy"


async def test_a_payload_that_is_gone_costs_one_sweep(hookstate, github, repo, pull):
    before = await full_sweeps(hookstate)
    pull.push()
    github.lose()
    github.fail(faults.status(404), PAYLOAD, times=math.inf)

    for _ in range(3):
        assert (await hookstate.reconcile("deliveries"))["status"] == "succeeded"

    await hookstate.idle(horizon=0)
    assert (await hookstate.pull(repo, pull.number))["headSha"] == pull.head_sha
    assert await full_sweeps(hookstate) == before + 1


@pytest.mark.parametrize("is_redelivery", [False, True], ids=["first-attempt", "redelivery"])
async def test_old_installation_news_does_not_rewind_newer(hookstate, github, repo, is_redelivery):
    github.advance(-600)
    installation = repo.installation
    granted = installation.permissions
    installation.accept({"metadata": "read"})
    repo.remove()
    installation.suspend()
    lost = github.lose()
    with github.quietly():
        installation.unsuspend()
        installation.accept(granted)
        repo.restore()
    if is_redelivery:
        github.advance(700)
        github.log_retention = 300
        github.lose(lost)
    cursor = await hookstate.cursor()

    await hookstate.reconcile("deliveries")
    await hookstate.idle(horizon=0)

    assert len(calls(github, PAYLOAD)) == 3
    assert await hookstate.events(cursor=cursor) == []
