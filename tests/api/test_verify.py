"""`verify` says yes only on the strength of a read that began after it was asked."""

import asyncio
import math

import pytest
from structlog.testing import capture_logs

from fixtures.github import faults
from fixtures.github.calls import Answer
from store.queries import factories
from tests.support.conflicts import count, is_check, is_verify
from tests.support.harness import eventually


async def test_yes_comes_with_its_authority_and_from_a_new_read(conflict, github):
    hookstate, pull, trigger = conflict
    for reads in (1, 2):
        verified = (await hookstate.verify(trigger)).data
        assert count(github, is_verify) == reads
    assert verified["authority"] == {"kind": "factory", "reason": "merge_conflict"}
    assert (verified["id"], verified["headSha"]) == (trigger["id"], pull.head_sha)
    assert verified["checkedAt"] > trigger["checkedAt"]


async def test_unknown_after_a_base_move_is_yes_for_the_new_tip(conflict, repo):
    hookstate, pull, trigger = conflict
    repo.push("main")
    pull.stay_unknown(math.inf)
    assert (await hookstate.verify(trigger)).data["baseSha"] == repo.branches["main"]


def retarget(pull):
    pull.repository.push("dev")
    pull.retarget("dev", conflicting=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        pytest.param(lambda pull: pull.push(conflicting=True), "head_moved", id="head-moved"),
        pytest.param(lambda pull: pull.close(), "closed", id="closed"),
        pytest.param(lambda pull: pull.merge(), "merged", id="merged"),
        pytest.param(retarget, "retargeted", id="retargeted"),
        pytest.param(lambda p: p.repository.push("main", resolves=[p]), "resolved", id="resolved"),
        pytest.param(lambda p: p.repository.installation.suspend(), "access_lost", id="suspended"),
        pytest.param(lambda p: p.repository.installation.uninstall(), "access_lost", id="deleted"),
    ],
)
async def test_a_change_whose_webhook_was_lost_ends_the_trigger(conflict, github, change, reason):
    hookstate, pull, trigger = conflict
    change(pull)
    github.forget()

    answer = await hookstate.verify(trigger)

    assert (*answer.refusal, answer.error["endReason"]) == (409, "conflict_not_live", reason)
    stored = (await hookstate.get(f"/v1/conflict-triggers/{trigger['id']}")).data
    assert (stored["state"], stored["endReason"]) == ("ended", reason)


async def test_a_repository_taken_out_of_the_installation_gets_no_yes(conflict, github, repo):
    """A public one stays readable, so reading the pull request alone would not show it."""
    hookstate, _, trigger = conflict
    repo.remove()
    github.forget()
    answer = await hookstate.verify(trigger)
    assert (*answer.refusal, answer.error["endReason"]) == (409, "conflict_not_live", "access_lost")


async def test_a_repository_transferred_unheard_gets_no_yes(conflict, github, repo):
    hookstate, _, trigger = conflict
    tenant = await hookstate.tenant("blue", "acme", resolve_conflicts=True)
    repo.transfer(github.install("labs"))
    github.forget()
    assert (await tenant.verify(trigger)).refusal == (404, "not_found")


async def test_the_switch_is_off_until_someone_switches_it_on(conflict, github):
    hookstate, _, trigger = conflict
    tenant = await hookstate.tenant("blue", "acme")
    assert (await tenant.verify(trigger)).refusal == (409, "conflict_resolution_off")
    assert count(github, is_verify) == 0
    await hookstate.put("/v1/factories/blue", {"resolveConflicts": True})
    assert (await tenant.verify(trigger)).status == 200


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"resolveConflicts": False}, (409, "conflict_resolution_off")),
        ({"links": []}, (404, "not_found")),
    ],
)
async def test_the_factory_is_read_as_it_is_when_github_answers(conflict, github, change, refusal):
    hookstate, _, trigger = conflict
    tenant = await hookstate.tenant("blue", "acme", resolve_conflicts=True)
    gate = github.hold(when=is_verify)
    answer = asyncio.create_task(tenant.verify(trigger))
    await gate.reached()
    await hookstate.put("/v1/factories/blue", change)
    gate.release()
    assert (await answer).refusal == refusal


async def test_a_head_move_delivered_during_the_read_wins(conflict, github):
    hookstate, pull, trigger = conflict
    gate = github.hold(when=is_verify)
    answer = asyncio.create_task(hookstate.verify(trigger))
    await gate.reached()
    pull.push(conflicting=False)
    await github.deliver()
    gate.release()
    assert (await answer).error["endReason"] == "head_moved"


async def test_a_base_push_delivered_during_the_read_earns_another(conflict, github, repo):
    hookstate, pull, trigger = conflict
    gate, checks = github.hold(when=is_verify), github.hold(when=is_check)
    answer = asyncio.create_task(hookstate.verify(trigger))
    await gate.reached()
    repo.push(resolves=[pull])
    await github.deliver()
    gate.release()
    assert (await answer).error["endReason"] == "resolved"
    checks.release()


async def test_callers_share_only_a_read_that_began_after_they_arrived(conflict, github):
    hookstate, pull, trigger = conflict
    gate = github.hold(when=is_verify)
    early = asyncio.create_task(hookstate.verify(trigger))
    await gate.reached()
    pull.push(conflicting=False)
    github.forget()
    late = [asyncio.create_task(hookstate.verify(trigger)) for _ in range(10)]

    async def all_have_been_counted():
        return (await hookstate.store.read(factories.find, "default")).window_requests == 11

    await eventually(all_have_been_counted)
    await hookstate.store.write(lambda tx: None)  # returns after each of their writes has
    gate.release()

    await early
    assert {(await each).refusal for each in late} == {(409, "conflict_not_live")}
    assert count(github, is_verify) == 2


@pytest.mark.parametrize("opened", [{"from_fork": True}, {"head_ref": "main", "base": "dev"}])
async def test_a_fork_or_the_default_branch_is_not_buildable(start, github, repo, opened):
    github.unknown_reads = 0
    repo.push("dev")
    repo.open_pull(conflicting=True, **opened)
    hookstate = await start(settle_seconds=0)
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    [trigger] = await hookstate.triggers()
    assert (await hookstate.verify(trigger)).refusal == (409, "conflict_not_buildable")


async def test_a_head_that_became_the_default_branch_unheard(conflict, github, repo):
    hookstate, pull, trigger = conflict
    repo.set_default_branch(pull.head_ref)
    github.forget()
    assert (await hookstate.verify(trigger)).refusal == (409, "conflict_not_buildable")


@pytest.mark.parametrize(
    "fault",
    [faults.SERVER_ERROR, faults.HTML_502, faults.SECONDARY_LIMIT, faults.GRAPHQL_RATE_LIMITED],
)
async def test_no_answer_from_github_is_never_yes(conflict, github, fault):
    hookstate, _, trigger = conflict
    github.fail(fault, route="/graphql", times=math.inf)
    assert (await hookstate.verify(trigger)).refusal == (503, "github_unavailable")
    assert await hookstate.triggers() == [trigger]


async def test_an_answer_older_than_the_webhooks_is_no_answer(conflict, github):
    hookstate, pull, trigger = conflict
    pull.label()
    await github.deliver()
    pull.lag(math.inf)
    assert (await hookstate.verify(trigger)).refusal == (503, "github_unavailable")


async def test_refused_credentials_say_that_retrying_will_not_help(conflict, github):
    hookstate, _, trigger = conflict
    github.revoke_key(github.private_key)
    github.expire_tokens()
    assert (await hookstate.verify(trigger)).refusal == (502, "github_request_failed")


async def test_without_credentials_stored_state_says_no_yes(conflict, start):
    *_, trigger = conflict
    without = await start(reconciling=False)
    assert (await without.verify(trigger)).refusal == (502, "github_request_failed")


async def test_each_answer_is_logged(conflict):
    hookstate, pull, trigger = conflict
    tenant = await hookstate.tenant("blue", "acme")
    with capture_logs() as lines:
        await hookstate.verify(trigger)
        await tenant.verify(trigger)
    answers = [line for line in lines if line["event"] == "verify answered"]
    assert [(line["factory"], line["answer"]) for line in answers] == [
        ("default", "yes"),
        ("blue", "conflict_resolution_off"),
    ]
    for line in answers:
        assert (line["trigger"], line["head"]) == (trigger["id"], pull.head_sha)
        assert line["key"].startswith("key_")


async def test_a_wait_that_one_replica_meets_holds_the_others_and_spends_nothing(
    conflict, start, github
):
    hookstate, _, trigger = conflict
    other = await start()
    failure = github.fail(faults.secondary_limit(retry_after=60), when=is_verify)
    assert (await hookstate.verify(trigger)).refusal == (503, "github_unavailable")

    answer = await other.verify(trigger)

    assert answer.refusal == (503, "github_unavailable")
    assert "X-RateLimit-Remaining" not in answer.headers
    assert count(github, is_verify) == failure.hits == 1


async def test_a_reason_of_githubs_own_reaches_the_caller_and_ends_nothing(conflict, github):
    hookstate, _, trigger = conflict
    reason = "the `acme` organization has an IP allow list enabled"
    fields = ("pull", "repository")
    errors = [{"type": "FORBIDDEN", "path": [field], "message": reason} for field in fields]
    answer = Answer({"data": dict.fromkeys(fields), "errors": errors})
    github.fail(lambda request, now: answer, when=is_verify)

    assert reason in (await hookstate.verify(trigger)).error["message"]
    assert await hookstate.triggers() == [trigger]
