"""Finding conflicts, and above all not finding false ones."""

import math

import pytest

from fixtures.github import BUILD_PERMISSIONS, faults
from tests.support.conflicts import after_next_read, is_check, opened, until
from tests.support.harness import eventually


@pytest.fixture
async def trusting(start, github, repo):
    """A service that takes a first MERGEABLE as fresh, for tests in which that is not the point."""
    github.unknown_reads = 0
    return await start(settle_seconds=0)


def checks(github):
    """The pull requests that each check asked about."""
    return [request.variables["ids"] for request in github.requests if is_check(request)]


async def test_a_base_push_alone_opens_a_trigger_and_another_resolves_it(hookstate, github, repo):
    pull = await opened(hookstate, github, repo)
    github.unknown_reads = 0

    tip = repo.push("main", conflicts=[pull])
    await github.deliver()
    [trigger] = await eventually(hookstate.triggers)
    assert (trigger["headSha"], trigger["baseSha"]) == (pull.head_sha, tip)

    repo.push("main", resolves=[pull])
    await github.deliver()
    await until(hookstate, pull, mergeability="mergeable", conflictTriggerId=None)
    assert (await hookstate.triggers(state="ended"))[0]["endReason"] == "resolved"


async def test_unknown_outlasts_the_settle_time_and_only_it_is_asked_about_again(
    trusting, github, repo
):
    decided, undecided = repo.open_pull(), repo.open_pull(conflicting=True)
    undecided.stay_unknown(math.inf)
    await github.deliver()
    await until(trusting, decided, mergeability="mergeable")
    github.requests.clear()

    assert (await after_next_read(trusting, github, undecided))["mergeability"] == "unknown"
    assert await trusting.triggers() == []
    undecided.stay_unknown(0)

    [trigger] = await eventually(trusting.triggers)
    assert trigger["pullRequest"] == undecided.number
    assert {tuple(ids) for ids in checks(github)} == {(undecided.node_id,)}


async def test_a_trigger_lives_through_a_base_move(trusting, github, repo):
    pull = await opened(trusting, github, repo, conflicting=True)
    [trigger] = await trusting.triggers()
    cursor = await trusting.cursor()

    tip = repo.push("main")
    pull.stay_unknown(math.inf)
    await github.deliver()
    await until(trusting, pull, mergeability="unknown", conflictTriggerId=trigger["id"])
    pull.stay_unknown(0)
    await until(trusting, pull, mergeability="conflicting", conflictTriggerId=trigger["id"])

    assert [each["baseSha"] for each in await trusting.triggers(state="all")] == [tip]
    assert await trusting.events(cursor=cursor) == []


@pytest.mark.parametrize("change", ["push", "retarget", "push unheard"])
async def test_a_stale_conflict_opens_no_trigger(hookstate, github, repo, change):
    pull = await opened(hookstate, github, repo, conflicting=True)
    if change == "retarget":
        pull.retarget("release", conflicting=False)
    else:
        pull.push(conflicting=False)
    pull.repeat_stale(math.inf)
    if change == "push unheard":
        github.forget()
    # A base move on top must not pass for "only the base moved".
    repo.push(pull.base_ref)
    pull.repeat_stale(math.inf)
    await github.deliver()

    await until(hookstate, pull, headSha=pull.head_sha, mergeability="unknown")
    assert (await after_next_read(hookstate, github, pull))["mergeability"] == "unknown"
    assert [each["state"] for each in await hookstate.triggers(state="all")] == ["ended"]


async def test_a_head_that_left_and_came_back_unheard_is_not_trusted(hookstate, github, repo):
    pull = await opened(hookstate, github, repo)
    with github.quietly():
        head = pull.head_sha
        pull.push(conflicting=True)
        pull.push(conflicting=False, sha=head)
        pull.repeat_stale(math.inf)

    await hookstate.reconcile("pulls", repository="acme/web")

    assert await hookstate.triggers(state="all") == []


async def test_an_api_that_lags_its_webhooks_does_not_bring_back_the_old_head(
    trusting, github, repo
):
    pull = await opened(trusting, github, repo, conflicting=True)
    cursor = await trusting.cursor()

    pull.push(conflicting=False)
    pull.lag(1)
    await github.deliver()

    await until(trusting, pull, mergeability="mergeable", headSha=pull.head_sha, lastError=None)
    expected = ["conflict.ended", "pull_request.head_moved"]
    assert await trusting.event_types(cursor=cursor) == expected


async def test_a_pull_request_that_the_api_does_not_show_yet_is_retried(trusting, github, repo):
    repo.open_pull(conflicting=True).lag(1)
    await github.deliver()
    assert len(await eventually(trusting.triggers)) == 1
    assert "repository.removed" not in await trusting.event_types()


async def test_a_read_loses_to_a_head_move_delivered_while_it_ran(trusting, github, repo):
    gate = github.hold(when=is_check)
    pull = repo.open_pull(conflicting=True)
    await github.deliver()
    await gate.reached()

    pull.push(conflicting=False)
    await github.deliver()
    gate.release()

    await until(trusting, pull, mergeability="mergeable", headSha=pull.head_sha)
    assert await trusting.triggers(state="all") == []


async def test_a_base_push_during_a_read_earns_another(trusting, github, repo):
    gate = github.hold(when=is_check)
    pull = repo.open_pull()
    await github.deliver()
    await gate.reached()

    tip = repo.push("main", conflicts=[pull])
    await github.deliver()
    gate.release()

    assert [each["baseSha"] for each in await eventually(trusting.triggers)] == [tip]


@pytest.mark.parametrize("is_heard", [True, False], ids=["by-webhook", "by-sweep"])
async def test_every_way_for_a_trigger_to_end(start, github, repo, is_heard):
    github.unknown_reads = 0
    with github.quietly():
        pulls = [repo.open_pull(head_ref=f"fix-{n}", conflicting=True) for n in range(4)]
        removed = repo.installation.add_repository("old", private=True)
        removed.open_pull(conflicting=True)
    hookstate = await start(settle_seconds=0)
    assert len(await hookstate.triggers()) == 5

    pulls[0].push(conflicting=False)
    pulls[1].retarget("release", conflicting=False)
    pulls[2].close()
    pulls[3].merge()
    removed.remove()
    if is_heard:
        await github.deliver()
    else:
        await hookstate.reconcile("pulls")
        await hookstate.idle(horizon=0)

    ended = await hookstate.triggers(state="all")
    assert {(each["repository"], each["pullRequest"]): each["endReason"] for each in ended} == {
        ("acme/web", 1): "head_moved",
        ("acme/web", 2): "retargeted",
        ("acme/web", 3): "closed",
        ("acme/web", 4): "merged",
        ("acme/old", 1): "access_lost",
    }


async def test_a_conflict_after_reopening_is_a_new_trigger(trusting, github, repo):
    pull = await opened(trusting, github, repo, conflicting=True)
    [first] = await trusting.triggers()
    pull.close()
    pull.reopen()
    await github.deliver()
    [second] = await eventually(trusting.triggers)
    assert second["id"] != first["id"]


async def test_a_push_checks_its_own_pull_requests_a_hundred_at_a_time(start, github, repo):
    github.unknown_reads = 0
    with github.quietly():
        pulls = [repo.open_pull() for _ in range(130)]
        repo.open_pull(base="release")
    hookstate = await start(settle_seconds=0)
    github.requests.clear()

    repo.push("nobody-targets-this")
    repo.push("main", conflicts=pulls)
    await github.deliver()

    assert len(await eventually(hookstate.triggers)) == 130
    assert [len(ids) for ids in checks(github)] == [100, 30]


async def test_pages_that_time_out_are_made_smaller(start, github, repo):
    github.unknown_reads, github.max_pulls_per_query = 0, 10
    with github.quietly():
        others = [repo.installation.add_repository(f"big-{n}") for n in range(3)]
        for each in [repo, *others] * 12:
            each.open_pull(conflicting=True)
    hookstate = await start(settle_seconds=0)

    assert (await hookstate.reconcile("pulls"))["status"] == "succeeded"
    assert len(await hookstate.triggers()) == 48

    repo.push("main", resolves=repo.pulls.values())
    await github.deliver()
    await hookstate.idle(horizon=0)
    assert len(await hookstate.triggers()) == 36


async def test_an_outage_is_not_taken_for_weight_and_ends_no_trigger(start, github, repo):
    github.unknown_reads = 0
    with github.quietly():
        for _ in range(60):
            repo.open_pull(conflicting=True)
    hookstate = await start(settle_seconds=0)
    failure = github.fail(faults.HTML_502, when=is_check, times=math.inf)

    repo.push("main")
    await github.deliver()

    await until(hookstate, repo.pulls[60], lastError="GitHub answered 502")
    assert failure.hits < 60
    assert len(await hookstate.triggers()) == 60


async def test_a_broken_repository_keeps_its_trigger_and_fails_no_other(trusting, github, repo):
    pull = await opened(trusting, github, repo, conflicting=True)
    healthy = repo.installation.add_repository("api")
    await github.deliver()
    await trusting.idle(horizon=0)
    with github.quietly():
        healthy.open_pull(conflicting=True)
    repo.broken = True

    run = await trusting.reconcile("pulls")

    assert [error["repository"] for error in run["errors"]] == ["acme/web"]
    assert {each["repository"] for each in await trusting.triggers()} == {"acme/web", "acme/api"}
    shown = await trusting.pull(repo, pull.number)
    assert shown["mergeability"] == "conflicting"
    assert "Something went wrong" in shown["lastError"]


async def test_a_failed_check_is_retried(trusting, github, repo):
    failure = github.fail(faults.HTML_502, when=is_check, times=2)
    repo.open_pull(conflicting=True)
    await github.deliver()
    assert len(await eventually(trusting.triggers)) == 1
    assert failure.hits == 2


async def test_pull_requests_that_cannot_be_read_are_not_passed_over_in_silence(
    trusting, github, repo
):
    github.refused_fields.add("PullRequest.baseRef")
    with github.quietly():
        repo.open_pull(conflicting=True)
    [error] = (await trusting.reconcile("pulls"))["errors"]
    assert "not accessible" in error["message"]
    assert await trusting.triggers() == []


async def test_pull_requests_are_not_asked_for_until_that_is_permitted(start, github):
    github.unknown_reads = 0
    with github.quietly():
        installation = github.install("acme", {"metadata": "read", "contents": "read"})
        installation.add_repository("web").open_pull(conflicting=True)
    hookstate = await start(settle_seconds=0)
    assert not any("pullRequests" in request.query for request in github.requests)
    assert (await hookstate.health())["status"] == "healthy"

    installation.accept(BUILD_PERMISSIONS)
    await github.deliver()
    assert len(await eventually(hookstate.triggers)) == 1


async def test_a_fork_whose_branch_cannot_be_read_is_still_checked(trusting, github, repo):
    github.refused_fields.add("PullRequest.headRef")
    with github.quietly():
        repo.open_pull(conflicting=True, from_fork=True)
    assert (await trusting.reconcile("pulls"))["status"] == "succeeded"
    await opened(trusting, github, repo, conflicting=True, from_fork=True)
    assert len(await trusting.triggers()) == 2
