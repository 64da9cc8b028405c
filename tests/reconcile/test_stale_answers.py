"""Whatever GitHub says, and for however long, a trigger rests on our own merge."""

import math

import pytest

from fixtures.github import faults
from reconcile.conflicts.decision import HEAD_TRAILS
from store.queue import clock_jumps
from tests.support.clock import MovableClock
from tests.support.conflicts import (
    after_next_read,
    count,
    is_check,
    is_compare,
    opened,
    trigger_states,
    until,
)
from tests.support.harness import eventually


@pytest.fixture
def clock(github):
    github.machine_time = MovableClock()
    return github.machine_time


@pytest.fixture
async def service(start, github, repo, clock):
    """With the default settle time, one live trigger, and a GitHub that never says UNKNOWN."""
    github.unknown_reads = 0
    with github.quietly():
        repo.open_pull(conflicting=True)
    hookstate = await start()
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    return hookstate


@pytest.fixture
def pull(service, repo):
    return repo.pulls[1]


@pytest.fixture
async def trigger(service):
    [trigger] = await service.triggers()
    return trigger


def ending(answer):
    assert answer.refusal == (409, "conflict_not_live")
    return answer.error["endReason"]


async def test_unknown_is_no_yes_once_the_conflict_is_resolved(service, repo, pull, trigger):
    repo.push(resolves=[pull])
    pull.stay_unknown(math.inf)
    assert ending(await service.verify(trigger)) == "resolved"


async def test_a_conflict_that_was_undone_opens_no_trigger(service, github, repo):
    for undo in (lambda tip: repo.revert(), lambda tip: repo.push(sha=tip)):
        pull, tip = repo.open_pull(), repo.branches["main"]
        await github.deliver()
        repo.push(conflicts=[pull])
        undo(tip)
        pull.keep_saying("CONFLICTING")
        await github.deliver()

        await until(service, pull, disputed=True, mergeability="unknown")
        assert await trigger_states(service, pull) == []


async def test_a_tip_that_a_push_has_replaced_proves_nothing(service, github, repo):
    with github.quietly():
        pull = repo.open_pull()
    await service.reconcile("pulls")
    conflicting_tip = repo.push(conflicts=[pull])
    reverted = repo.revert()
    news = github.forget()
    with github.quietly():
        repo.push(sha=conflicting_tip)  # as a replica that lags would show it

    await github.deliver(news[-1:])

    lagging = "the merge could not be made: GitHub's API is behind its webhooks"
    await until(service, pull, lastError=lagging)
    with github.quietly():
        repo.push(sha=reverted)
    await until(service, pull, lastError=None)
    assert await trigger_states(service, pull) == []


@pytest.mark.parametrize("pushed", ["base", "head"])
async def test_a_push_acknowledged_during_the_merge_opens_no_trigger(service, github, repo, pushed):
    pull = repo.open_pull(conflicting=True)
    merging = github.hold(when=is_compare)
    await github.deliver()
    await merging.reached()
    if pushed == "base":
        repo.push(resolves=[pull])
        pull.keep_saying("CONFLICTING")
    else:
        pull.push(conflicting=False, trailing=True)
    await github.deliver()
    merging.release()

    settled = {"disputed": True} if pushed == "base" else {"lastError": HEAD_TRAILS}
    await until(service, pull, **settled)
    assert await trigger_states(service, pull) == []


async def test_a_base_that_outruns_every_merge_puts_a_trigger_off_only_once(service, github, repo):
    pull = repo.open_pull(conflicting=True)
    checking = github.hold(when=is_check)
    await github.deliver()
    for expected in ([], [], ["live"]):
        await checking.reached()
        assert await trigger_states(service, pull) == expected
        repo.push()
        await github.deliver()
        earlier, checking = checking, github.hold(when=is_check)
        earlier.release()
    checking.release()


async def test_a_head_push_out_of_order_outlasts_a_read_in_flight(service, github, repo, pull):
    repo.push()
    checking = github.hold(when=is_check)
    await github.deliver()
    await checking.reached()
    for _ in range(2):
        pull.push(trailing=True)
    await github.deliver(github.forget()[-1:])
    checking.release()

    await until(service, pull, conflictTriggerId=None)


async def test_a_stale_mergeable_ends_no_trigger(service, github, repo, pull, trigger):
    tip = repo.branches["main"]
    repo.push(resolves=[pull])
    repo.push(sha=tip)
    pull.keep_saying("MERGEABLE", reads=1)

    await after_next_read(service, github, pull)

    await until(service, pull, mergeability="conflicting", conflictTriggerId=trigger["id"])
    assert await trigger_states(service, pull) == ["live"]


async def test_a_return_to_the_same_tip_voids_an_unknown(service, github, repo, pull):
    tip = repo.push()
    pull.stay_unknown(math.inf)
    await after_next_read(service, github, pull)
    gate = github.hold(when=is_check)
    await gate.reached()
    repo.push(resolves=[pull])
    repo.push(sha=tip)
    pull.keep_saying("MERGEABLE")
    await github.deliver()
    gate.release()

    for _ in range(2):
        await after_next_read(service, github, pull)

    assert await trigger_states(service, pull) == ["live"]


async def test_a_mergeable_that_stands_ends_it(service, github, repo, pull, trigger, clock):
    repo.push()
    pull.keep_saying("MERGEABLE")
    await after_next_read(service, github, pull)
    answer = await service.verify(trigger)
    assert answer.refusal == (503, "github_unavailable")
    assert "MERGEABLE" in answer.error["message"]

    await clock.skip(service, 121)

    await until(service, pull, mergeability="mergeable", conflictTriggerId=None)


async def test_an_hour_of_conflicting_is_disputed_and_left_to_sweeps(service, github, pull, clock):
    pull.merge_base_in()
    pull.keep_saying("CONFLICTING")
    await github.deliver()
    await until(service, pull, disputed=True)
    github.requests.clear()

    for _ in range(12):
        await clock.skip(service, 600)
        await service.idle(horizon=0)

    await until(service, pull, disputed=True, recheckPending=False)
    assert await trigger_states(service, pull) == ["head_moved"]
    assert 5 < count(github, is_check) < 12
    assert count(github, is_compare) == 0
    listed = await service.cli("conflicts")
    assert "acme/web#1" in listed.err

    pull.keep_saying("CONFLICTING", reads=0)
    await service.reconcile("pulls")
    await until(service, pull, disputed=False)


async def test_an_upper_layer_of_a_stack_gets_no_trigger(service, github, repo, pull):
    upper = repo.open_pull(stacked_on=pull)
    await github.deliver()
    await until(service, upper, disputed=True)
    assert await trigger_states(service, upper) == []


async def test_a_push_ends_the_trigger_though_the_pull_request_trails(service, github, pull):
    pull.push(trailing=True)

    await github.deliver()

    assert await trigger_states(service, pull) == ["head_moved"]
    await service.reconcile("pulls")
    assert "moved on" in (await service.pull(pull.repository, 1))["lastError"]
    assert await trigger_states(service, pull) == ["head_moved"]
    pull.catch_up()
    await github.deliver()
    [again] = await eventually(service.triggers)
    assert again["headSha"] == pull.head_tip


async def test_verify_reads_the_head_branch_itself(service, pull, trigger):
    pull.push(trailing=True)
    assert ending(await service.verify(trigger)) == "head_moved"


async def test_archiving_ends_the_trigger_heard_or_not(service, github, repo, pull):
    for is_heard in (True, False):
        [trigger] = await eventually(service.triggers)
        repo.archive()
        if is_heard:
            await github.deliver()
        github.forget()

        assert ending(await service.verify(trigger)) == "access_lost"

        repo.unarchive()
        await github.deliver()
    await eventually(service.triggers)
    assert await trigger_states(service, pull) == ["access_lost", "access_lost", "live"]


async def test_no_trigger_opens_in_a_repository_archived_unheard(service, github, repo):
    pull = repo.open_pull(conflicting=True)
    news = github.forget()
    repo.archive()
    github.forget()

    await github.deliver(news)
    await service.idle()

    assert await service.triggers() == []
    assert await trigger_states(service, pull) == []


async def test_a_hidden_pull_request_loses_its_trigger(service, pull, trigger, clock):
    pull.hidden = True
    assert ending(await service.verify(trigger)) == "access_lost"

    pull.hidden = False
    await clock.skip(service, 5)
    await eventually(service.triggers)

    pull.hidden = True
    await service.reconcile("pulls")
    assert await trigger_states(service, pull) == ["access_lost", "access_lost"]


async def test_rest_is_asked_after_ten_seconds_of_unknown(service, github, repo, clock):
    pull = repo.open_pull(conflicting=True)
    pull.stay_unknown_until_rest()
    await github.deliver()
    await service.idle(horizon=0)
    await after_next_read(service, github, pull)
    assert not any(request.route.endswith("{pull_number}") for request in github.requests)

    await clock.skip(service, 10)

    await until(service, pull, mergeability="conflicting")


async def test_a_merge_that_cannot_be_made_is_no_yes(service, github, repo, pull, trigger, clock):
    failure = github.fail(faults.status(422, "Diff too large"), when=is_compare, times=math.inf)
    new = repo.open_pull(conflicting=True)
    repo.push()
    await github.deliver()

    for each in (pull, new):
        await until(
            service,
            each,
            lastError="the merge could not be made: GitHub answered 422: Diff too large",
        )
    assert await service.triggers() == [trigger]
    assert "Diff too large" in (await service.verify(trigger)).error["message"]

    failure.clear()
    await clock.skip(service, 30)
    await until(service, new, mergeability="conflicting", lastError=None)


async def test_a_webhook_dated_ahead_of_the_api_delays_a_check_briefly(
    service, github, pull, clock
):
    pull.webhook_lead = 1
    pull.push()
    await github.deliver()
    await until(service, pull, lastError="GitHub's API is behind its webhooks")

    await clock.skip(service, 11)

    [trigger] = await eventually(service.triggers)
    assert (await service.verify(trigger)).data["headSha"] == pull.head_sha


async def test_times_from_a_clock_that_ran_ahead_hold_nothing_up(start, github, repo):
    clock = MovableClock()
    hookstate = await start(clock=clock)
    pull = await opened(hookstate, github, repo)
    clock.skipped = 1800
    pull.push(conflicting=True)
    pull.stay_unknown(math.inf)
    await github.deliver()
    await hookstate.idle(horizon=0)

    pull.stay_unknown(0)
    clock.skipped = 0
    await clock_jumps.mend(hookstate.store)  # as its timer would

    await until(hookstate, pull, mergeability="conflicting")
