"""What a factory sees, and how its links behave as names change hands."""

import json
import time

import pytest

from store.tables.tenants import Key
from tests.support.clock import MovableClock


async def names(gateway, **params):
    return [each["repository"] for each in await gateway.every("/v1/repositories/access", **params)]


@pytest.fixture
async def both(start, github, repo):
    """acme/web, labs/api and labs/secret, each with a live trigger."""
    github.unknown_reads = 0
    labs = github.install("labs")
    api, secret = labs.add_repository("api"), labs.add_repository("secret")
    for each in (repo, api, secret):
        each.open_pull(conflicting=True)
    github.forget()
    return await start(settle_seconds=0), api, secret


async def test_a_factory_spans_installations_and_sees_only_its_links(both):
    hookstate, *_ = both
    tenant = await hookstate.tenant("blue", "ACME", "Labs/API")

    assert await names(tenant, limit=1) == ["acme/web", "labs/api"]
    assert {each["repository"] for each in await tenant.triggers(limit=1)} == {
        "acme/web",
        "labs/api",
    }
    assert [each["account"] for each in await tenant.every("/v1/installations")] == ["acme", "labs"]
    assert await tenant.triggers(repository="labs/secret") == []
    assert await tenant.events(repository="labs/secret") == []
    expected = [e for e in await hookstate.events() if e["repository"] != "labs/secret"]
    assert await tenant.events(limit=3) == expected


async def test_a_factory_hears_of_its_own_changes_only(both):
    hookstate, *_ = both
    blue, _ = await hookstate.tenant("blue"), await hookstate.tenant("green", "labs")
    await hookstate.put("/v1/factories/blue", {"resolveConflicts": True})
    await hookstate.put("/v1/factories/blue", {"resolveConflicts": True})
    assert [(e["type"], e["data"]["resolveConflicts"]) for e in await blue.events()] == [
        ("factory.changed", False),
        ("factory.changed", True),
    ]


async def test_a_link_follows_a_rename_and_never_passes_to_a_stranger(both, github):
    hookstate, api, _ = both
    tenant = await hookstate.tenant("blue", "labs/api")
    api.rename("backend")
    stranger = api.installation.add_repository("api")
    await github.deliver()

    # Configuration management sends its old list again.
    resent = await hookstate.put("/v1/factories/blue", {"links": ["labs/api"]})

    assert resent.data["links"] == ["labs/backend"]
    assert await names(tenant) == ["labs/backend"]
    assert (await tenant.get("/v1/repositories/labs/api/access")).status == 404
    assert stranger.id not in {event["repositoryId"] for event in await tenant.events()}


async def test_an_account_link_follows_the_account_not_its_name(both, github, repo):
    hookstate, *_ = both
    tenant = await hookstate.tenant("blue", "acme")
    repo.installation.rename_account("acme-corp")
    github.install("acme").add_repository("web")
    await github.deliver()
    assert await names(tenant) == ["acme-corp/web"]
    assert (await hookstate.get("/v1/factories/blue")).data["links"] == ["acme-corp"]


async def test_a_link_binds_on_first_sight_and_fails_until_then(hookstate, github):
    tenant = await hookstate.tenant("blue", "labs/api", "docs")
    [report] = await tenant.every("/v1/repositories/access", status="fail")
    assert (report["repository"], report["repositoryId"]) == ("labs/api", None)
    required = await tenant.get("/v1/repositories/labs/api/access", require="contents:read")
    assert required.refusal == (409, "not_installed")

    api = github.install("labs").add_repository("api")
    github.install("docs").add_repository("site")
    await github.deliver()
    await hookstate.idle(horizon=0)
    assert await names(tenant) == ["docs/site", "labs/api"]

    api.remove()
    await github.deliver()
    assert await names(tenant, status="fail") == ["labs/api"]
    assert "labs/api" not in await names(hookstate)


async def test_a_transfer_ends_the_old_owners_view(both, github, repo):
    hookstate, api, _ = both
    tenant = await hookstate.tenant("blue", "acme")
    cursor = await tenant.cursor()
    repo.transfer(api.installation)
    await github.deliver()
    await hookstate.idle()
    assert await tenant.event_types(cursor=cursor) == ["conflict.ended", "repository.removed"]
    assert (await names(tenant), await tenant.triggers(state="all")) == ([], [])


async def test_a_managing_key_acts_as_the_factory_it_names(both):
    hookstate, *_ = both
    tenant = await hookstate.tenant("blue", "acme")

    async def as_factory(client, name):
        headers = {"X-Outerlayer-App-Id": name}
        return await client.request("GET", "/v1/conflict-triggers", headers=headers)

    assert len((await as_factory(hookstate, "blue")).data) == 1
    assert len((await as_factory(tenant, "Blue")).data) == 1
    assert (await as_factory(hookstate, "nobody")).status == 404
    assert (await as_factory(tenant, "nobody")).status == 401


async def test_a_tenants_runs_cover_its_links_and_are_its_own(both):
    hookstate, *_ = both
    tenant = await hookstate.tenant("blue", "labs/api", permissions=["reconcile.run"])
    run = await tenant.reconcile("pulls")
    assert (run["status"], run["counts"]) == ("succeeded", {"total": 1, "done": 1, "failed": 0})
    assert await tenant.every("/v1/reconcile-runs") == [run]
    assert run in await hookstate.every("/v1/reconcile-runs", limit=2)


async def test_the_rate_limit_is_for_each_factory_and_only_for_calls_to_github(start, repo):
    hookstate = await start(rate_limit=2)
    tenant = await hookstate.tenant("blue", "acme", permissions=["reconcile.run"])
    answers = [await tenant.post("/v1/reconcile-runs", {"job": "pulls"}) for _ in range(3)]

    assert [answer.status for answer in answers] == [202, 202, 429]
    assert [answer.headers["X-RateLimit-Remaining"] for answer in answers] == ["1", "0", "0"]
    refused = answers[-1]
    assert (refused.error["code"], refused.headers["X-RateLimit-Limit"]) == ("rate_limited", "2")
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    assert 0 < int(refused.headers["X-RateLimit-Reset"]) / 1000 - time.time() <= 60
    assert (await tenant.get("/v1/reconcile-runs")).status == 200
    assert (await hookstate.post("/v1/reconcile-runs", {"job": "pulls"})).status == 202


async def test_by_command_line(hookstate):
    for command in (
        "factories create blue",
        "factories link blue acme labs/api",
        "factories unlink blue LABS/api",
        "factories set blue --resolve-conflicts",
    ):
        assert (await hookstate.cli(*command.split())).code == 0
    listed = json.loads((await hookstate.cli("factories", "list", "--json")).out)["data"]
    assert (listed[0]["links"], listed[0]["resolveConflicts"]) == (["acme"], True)

    created = await hookstate.cli("keys", "create", "ci", "--factory", "blue")
    [key] = created.out.splitlines()
    assert await names(hookstate.with_key(key)) == ["acme/web"]
    keys = await hookstate.cli("keys", "list", "--json")
    stored = await hookstate.store.read(
        lambda db: db.get(Key, json.loads(keys.out)["data"][-1]["id"])
    )
    assert key not in keys.out + repr(stored)

    mistake = await hookstate.cli("keys", "create", "ci", "--factory", "bleu")
    assert (mistake.code, mistake.out) == (1, "")
    assert mistake.err.splitlines() == [
        "hookstate: no factory is named 'bleu'; `hookstate factories list` shows them"
    ]


async def test_a_control_plane_is_named_and_not_seen(both, github, repo):
    hookstate, api, secret = both
    tenant = await hookstate.tenant("blue", "acme")
    path = "/v1/repositories/acme/web/control-plane"

    async def refusal_with(control_plane):
        await hookstate.put("/v1/factories/blue", {"controlPlane": control_plane})
        return (await tenant.get(path)).refusal

    assert await refusal_with("acme/web") == (409, "no_control_plane")
    assert await refusal_with("labs/none") == (409, "control_plane_not_in_installation")
    assert await refusal_with(None) == (409, "no_control_plane")
    assert (await hookstate.put("/v1/factories/blue", {"controlPlane": "labs"})).status == 400

    named = await hookstate.cli("factories", "set", "blue", "--control-plane", "Labs/Secret")
    assert "labs/secret" in named.out
    secret.rename("policy")
    await github.deliver()
    kept = await hookstate.put("/v1/factories/blue", {"links": ["acme"]})
    assert kept.data["controlPlane"] == "labs/policy"
    assert (await tenant.get(path)).data == {
        "repository": "labs/policy",
        "repositoryId": secret.id,
        "installationId": api.installation.id,
    }
    assert await names(tenant) == ["acme/web"]
    assert {each["repositoryId"] for each in await tenant.triggers()} == {repo.id}
    assert {each["repositoryId"] for each in await tenant.events()} == {repo.id, None}
    assert (await tenant.get("/v1/repositories/labs/policy/control-plane")).status == 404

    secret.transfer(github.install("elsewhere"))
    await github.deliver()
    lapsed = await tenant.get(path)
    assert lapsed.refusal == (409, "control_plane_not_in_installation")
    assert "elsewhere" not in lapsed.error["message"]


async def test_a_rate_limit_met_while_the_clock_was_ahead_ends(start, repo):
    clock = MovableClock()
    hookstate = await start(rate_limit=1, clock=clock)
    clock.skipped = 86_400
    assert (await hookstate.post("/v1/reconcile-runs", {"job": "pulls"})).status == 202
    clock.skipped = 0
    answers = [await hookstate.post("/v1/reconcile-runs", {"job": "pulls"}) for _ in range(2)]
    assert [answer.status for answer in answers] == [202, 429]
    assert int(answers[1].headers["Retry-After"]) <= 60
