"""The audit trail: who changed which ruleset, how, and what followed."""

import pytest

from fixtures.bodies import User
from fixtures.github import BUILD_PERMISSIONS

ADMINISTRATION = BUILD_PERMISSIONS | {"administration": "read"}
ADA, GRACE = {"login": "ada", "id": 7}, {"login": "grace", "id": 8}


@pytest.fixture
def repo(github):
    github.advance(-3600)
    with github.quietly():
        return github.install("acme", ADMINISTRATION).add_repository("web")


def approvals(settings):
    [rule] = settings["rules"]
    return rule["parameters"]["required_approving_review_count"]


async def news(hookstate, github, cursor, *, by_webhook=True):
    if by_webhook:
        await github.deliver()
        await hookstate.idle(horizon=0)
    else:
        github.forget()
    await hookstate.reconcile("protection")
    return await hookstate.events(cursor=cursor)


@pytest.mark.parametrize("by_webhook", [True, False], ids=["webhook", "sweep"])
@pytest.mark.parametrize("owner", ["repository", "organization"])
async def test_who_weakened_a_ruleset_and_how(start, github, repo, owner, by_webhook):
    with github.quietly():
        ruleset = (repo if owner == "repository" else repo.installation).add_ruleset("reviews")
    hookstate = await start()
    met = await hookstate.events(type="ruleset.created,protection.changed")
    assert [event["initial"] for event in met] == [True, True]
    cursor, actor = await hookstate.cursor(), ADA if by_webhook else None
    github.sender = User(**ADA)

    ruleset.edit(approvals=0, bypass="always")

    edit, effect = await news(hookstate, github, cursor, by_webhook=by_webhook)
    assert (edit["type"], edit["actor"], edit["initial"]) == ("ruleset.edited", actor, False)
    before, after = edit["data"]["before"], edit["data"]["after"]
    assert (approvals(before), approvals(after)) == (1, 0)
    assert after["conditions"]["ref_name"]["include"] == ["~DEFAULT_BRANCH"]
    # A read does not show them, and that is not the same as having none.
    assert before["bypassActors"] is None
    assert bool(after["bypassActors"]) == by_webhook
    assert (effect["type"], effect["actor"], effect["initial"]) == (
        "protection.changed",
        actor,
        False,
    )
    assert effect["data"]["ruleset"] == {"id": ruleset.id, "name": "reviews", "actor": actor}
    assert effect["data"]["rulesets"] == [
        {"id": ruleset.id, "name": "reviews", "requiredApprovals": 0}
    ]
    shown = (await hookstate.get(f"/v1/rulesets/{ruleset.id}")).data
    assert (approvals(shown), shown["changedBy"], shown["appCanBypass"]) == (0, actor, True)


async def test_a_change_is_laid_only_to_whoever_made_it(start, github, repo):
    with github.quietly():
        strict, other = repo.add_ruleset(approvals=2), repo.add_ruleset()
        shared = repo.installation.add_ruleset(approvals=0)
    hookstate = await start()

    async def effect():
        [event] = [e for e in await news(hookstate, github, cursor) if e["type"].startswith("pro")]
        return (event["data"]["ruleset"] or {}).get("id"), event["actor"]

    cursor = await hookstate.cursor()
    github.sender = User(**ADA)
    strict.edit(enforcement="disabled")
    github.sender = User(**GRACE)
    other.edit(name="renamed")
    shared.edit(name="also renamed")
    assert await effect() == (strict.id, ADA)

    cursor = await hookstate.cursor()
    shared.only = []  # unedited, as when a property of the repository changes
    assert await effect() == (shared.id, None)

    cursor = await hookstate.cursor()
    repo.protect(approvals=5)
    assert await effect() == (None, GRACE)


async def test_a_ruleset_that_stops_reaching_us_is_withdrawn(start, github, repo):
    with github.quietly():
        api = repo.installation.add_repository("api")
        shared, own = repo.installation.add_ruleset(), repo.add_ruleset()
    hookstate = await start()

    async def after(change):
        events = await news(hookstate, github, await hookstate.cursor(), by_webhook=False)
        return [(e["type"], e["initial"]) for e in events if e["type"].startswith("ruleset.")]

    assert await after(shared.edit(only=[api])) == [("ruleset.edited", False)]
    assert await after(shared.edit(only=[])) == [("ruleset.withdrawn", False)]
    assert await after(own.delete()) == [("ruleset.deleted", False)]
    assert await hookstate.every("/v1/rulesets") == []
    assert (await hookstate.get(f"/v1/rulesets/{shared.id}")).data["state"] == "withdrawn"
    assert await after(shared.edit(only=None)) == [("ruleset.created", False)]


async def test_a_factory_sees_the_rulesets_of_what_it_is_linked_to(start, github, repo):
    with github.quietly():
        payroll = repo.installation.add_repository("payroll")
        shared = repo.installation.add_ruleset(only=[repo, payroll])
        own, sibling = repo.add_ruleset(), payroll.add_ruleset()
        elsewhere = repo.installation.add_ruleset(only=[payroll])
        foreign = github.install("labs").add_repository("api").add_ruleset()
    hookstate = await start()
    web, acme = await hookstate.tenant("web", "acme/web"), await hookstate.tenant("acme", "acme")
    shared.edit(approvals=2)
    await news(hookstate, github, await hookstate.cursor())

    async def listed(gateway, **params):
        return [each["id"] for each in await gateway.every("/v1/rulesets", limit=2, **params)]

    assert await listed(hookstate) == [r.id for r in (shared, own, sibling, elsewhere, foreign)]
    assert await listed(acme) == [r.id for r in (shared, own, sibling, elsewhere)]
    assert await listed(web) == await listed(acme, repository="ACME/web") == [shared.id, own.id]
    for hidden in sibling, elsewhere, foreign:
        assert (await web.get(f"/v1/rulesets/{hidden.id}")).refusal == (404, "not_found")
    assert (await web.get("/v1/rulesets", repository="acme/payroll")).status == 404
    path = f"/v1/rulesets/{shared.id}"
    assert "payroll" in (await acme.get(path)).data["conditions"]["repository_name"]["include"]
    everything = [(await web.get(path)).data, await web.every("/v1/rulesets"), await web.events()]
    assert "payroll" not in str(everything)


async def test_an_enterprises_ruleset_names_none_of_its_other_organizations(start, github, repo):
    hookstate = await start(reconciling=False)
    repo.installation.add_ruleset()
    [delivery] = github.outbox
    payload = delivery.payload
    ruleset = payload["repository_ruleset"] | {"source_type": "Enterprise"}
    ruleset["conditions"]["organization_name"] = {"include": ["acme", "rival"], "exclude": []}

    await hookstate.send("repository_ruleset", payload | {"repository_ruleset": ruleset})

    [event] = await hookstate.events(type="ruleset.created")
    assert list(event["data"]["conditions"]) == ["ref_name"]


async def test_who_took_a_ruleset_from_its_last_repository_and_who_gave_it_back(
    start, github, repo
):
    with github.quietly():
        shared = repo.installation.add_ruleset()
    hookstate = await start()

    async def edit(sender, **change):
        cursor, github.sender = await hookstate.cursor(), User(**sender)
        shared.edit(**change)
        events = await news(hookstate, github, cursor)
        state = (await hookstate.get(f"/v1/rulesets/{shared.id}")).data["state"]
        return state, [e["actor"] for e in events if e["type"] == "protection.changed"]

    assert await edit(ADA, only=[]) == ("withdrawn", [ADA])
    assert await edit(ADA, approvals=2) == ("withdrawn", [])
    assert await edit(GRACE, only=None) == ("present", [GRACE])


async def test_a_delivery_that_a_sweep_overtook_still_tells_who_and_the_bypass_list(
    start, github, repo
):
    ruleset = repo.add_ruleset()
    hookstate = await start()
    github.sender = User(**ADA)
    ruleset.edit(bypass="always")
    await hookstate.reconcile("protection")

    assert await news(hookstate, github, await hookstate.cursor()) == []

    shown = (await hookstate.get(f"/v1/rulesets/{ruleset.id}")).data
    assert (shown["changedBy"], shown["bypassActors"][0]["actor_id"]) == (ADA, github.app_id)
