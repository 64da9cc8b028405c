"""A claim gives each conflict one build at a time, with no state in the gateway."""

import asyncio

import pytest

from fixtures.github import BUILD_PERMISSIONS, User
from store.queries import factories
from store.queue import clock_jumps
from tests.support.clock import MovableClock
from tests.support.conflicts import is_verify
from tests.support.harness import eventually

MAY_CLAIM = ("git.read", "conflicts.claim")


@pytest.fixture(autouse=True)
def clock(github):
    github.machine_time = MovableClock()
    return github.machine_time


async def claim(gateway, trigger, holder="one", **fields):
    path = f"/v1/conflict-triggers/{trigger['id']}/claim"
    return await gateway.post(path, {"holder": holder, **fields})


async def release(gateway, trigger, holder="one"):
    path = f"/v1/conflict-triggers/{trigger['id']}/claim"
    return await gateway.request("DELETE", path, params={"holder": holder})


async def releases(gateway):
    return [event["data"]["attempts"] for event in await gateway.events(type="conflict.released")]


async def spent(hookstate):
    return (await hookstate.store.read(factories.find, "default")).window_requests


async def test_one_holds_and_renews_until_it_releases(conflict, github):
    hookstate, _, trigger = conflict
    assert await hookstate.triggers(claimed="true") == []

    first = (await claim(hookstate, trigger, seconds=60)).data
    assert (first["claim"]["holder"], first["claim"]["attempt"]) == ("one", 1)
    assert first["authority"]["reason"] == "merge_conflict"
    assert await hookstate.triggers(claimed="false") == []
    assert [each["claim"] for each in await hookstate.triggers(claimed="true")] == [first["claim"]]

    github.requests.clear()
    for refused in (
        await claim(hookstate, trigger, "two"),
        await release(hookstate, trigger, "two"),
    ):
        assert refused.refusal == (409, "conflict_claimed")
        assert refused.error["expiresAt"] == first["claim"]["expiresAt"]
    assert (github.requests, await spent(hookstate)) == ([], 1)

    renewed = (await claim(hookstate, trigger)).data["claim"]
    assert (renewed["attempt"], renewed["expiresAt"] > first["claim"]["expiresAt"]) == (1, True)

    for _ in range(2):
        assert (await release(hookstate, trigger)).data["claim"] is None
    assert await releases(hookstate) == [1]
    assert (await claim(hookstate, trigger, "two")).data["claim"]["attempt"] == 2


async def test_a_lapse_is_announced_once_and_only_while_the_conflict_is_live(
    conflict, github, clock
):
    hookstate, pull, trigger = conflict
    await claim(hookstate, trigger, seconds=60)
    github.requests.clear()

    await clock.skip(hookstate, 61)

    assert await eventually(lambda: releases(hookstate)) == [1]
    assert not any(request.query.startswith("query Check") for request in github.requests)
    assert (await claim(hookstate, trigger, seconds=60)).data["claim"]["attempt"] == 2
    pull.push(conflicting=False)
    await github.deliver()
    await clock.skip(hookstate, 61)
    await hookstate.idle(horizon=0)
    assert await releases(hookstate) == [1]


async def test_a_claim_dated_by_a_clock_that_ran_ahead_lasts_only_its_term(conflict, clock):
    hookstate, _, trigger = conflict
    clock.skipped = 1800
    await claim(hookstate, trigger, seconds=60)
    clock.skipped = 0
    await clock_jumps.mend(hookstate.store)  # as its timer would
    await hookstate.idle(horizon=0)
    assert await releases(hookstate) == []

    await clock.skip(hookstate, 61)

    assert await eventually(lambda: releases(hookstate)) == [1]


async def test_of_many_at_once_on_two_replicas_one_wins(conflict, start):
    hookstate, _, trigger = conflict
    replicas = [hookstate, await start()]
    answers = await asyncio.gather(*(claim(replicas[n % 2], trigger, f"h{n}") for n in range(8)))
    assert sorted(answer.status for answer in answers) == [200] + [409] * 7


async def test_a_claim_outlives_the_triggers_id_but_not_its_head(conflict, github, repo, clock):
    hookstate, pull, trigger = conflict
    await claim(hookstate, trigger, seconds=60)
    for change in (repo.installation.suspend, repo.installation.unsuspend):
        change()
        await github.deliver()
        await hookstate.idle(horizon=0)

    [again] = await eventually(hookstate.triggers)
    assert again["id"] != trigger["id"]
    assert (await claim(hookstate, again, "two")).refusal == (409, "conflict_claimed")
    await clock.skip(hookstate, 61)
    assert await eventually(lambda: releases(hookstate)) == [1]

    await claim(hookstate, again)
    pull.push(conflicting=True)
    await github.deliver()
    [moved] = await eventually(hookstate.triggers)
    assert (await claim(hookstate, moved, "two")).data["claim"]["attempt"] == 1


async def test_factories_share_a_claim_and_never_its_holder(conflict):
    hookstate, _, trigger = conflict
    blue, green = [
        await hookstate.tenant(name, "acme", permissions=MAY_CLAIM, resolve_conflicts=True)
        for name in ("blue", "green")
    ]
    await claim(blue, trigger, "blues-build")

    refusals = [await ask(green, trigger, "blues-build") for ask in (claim, release)]
    seen = [each.body for each in refusals] + await green.triggers() + await hookstate.triggers()
    await release(blue, trigger, "blues-build")

    assert {each.refusal for each in refusals} == {(409, "conflict_claimed")}
    assert "blues-build" not in str(seen + await green.events())
    assert await releases(green) == [1]


async def test_the_cheapest_refusal_comes_first_and_spends_nothing(conflict, github, repo):
    hookstate, _, trigger = conflict
    await claim(hookstate, trigger)
    repo.installation.accept(BUILD_PERMISSIONS | {"pull_requests": "read"})
    await github.deliver()
    require = "contents:write,pull_requests:write"
    verify = f"/v1/conflict-triggers/{trigger['id']}/verify?require="
    switched_off = await hookstate.tenant("off", "acme", permissions=MAY_CLAIM)
    reader = await hookstate.tenant("reader", "acme", resolve_conflicts=True)

    answers = [
        await claim(reader, trigger),
        await claim(hookstate, trigger, "two", require="contents"),
        await claim(hookstate, trigger, ""),
        await claim(hookstate, trigger, seconds=0),
        await claim(switched_off, trigger, "two", require=require),
        await claim(hookstate, trigger, "two", require=require),
        await hookstate.post(verify + require),
        await claim(hookstate, trigger, "two", require="contents:write"),
    ]

    assert [answer.error["code"] for answer in answers] == [
        "forbidden",
        *["bad_request"] * 3,
        "conflict_resolution_off",
        *["repository_permissions_pending"] * 2,
        "conflict_claimed",
    ]
    assert await spent(hookstate) == 1
    assert (await hookstate.post(verify + "contents:write")).status == 200


async def test_a_conflict_that_ends_during_the_claim_is_not_held(conflict, github):
    hookstate, pull, trigger = conflict
    gate = github.hold(when=is_verify)
    answer = asyncio.create_task(claim(hookstate, trigger))
    await gate.reached()
    pull.close()
    await github.deliver()
    gate.release()

    assert (await answer).refusal == (409, "conflict_not_live")
    assert [each["attempts"] for each in await hookstate.triggers(state="all")] == [0]


async def test_an_author_is_the_same_from_a_webhook_and_from_a_read(conflict, github, repo):
    hookstate, _, _ = conflict
    repo.open_pull(conflicting=True, author=User("Builder[bot]", 9, "Bot"))
    repo.open_pull(author=None)
    await github.deliver()
    await hookstate.idle()

    announced = [
        event["data"]["author"] for event in await hookstate.events(type="pull_request.opened")
    ]
    listed = await hookstate.every("/v1/repositories/acme/web/pulls")
    assert announced == [each["author"] for each in listed] == ["contributor", "Builder[bot]", None]
    [trigger] = await hookstate.triggers(author="builder[BOT]")
    [pull] = await hookstate.every("/v1/repositories/acme/web/pulls", author="builder[BOT]")
    assert trigger["pullRequest"] == pull["number"] == 2
