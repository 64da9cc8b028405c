"""Calling GitHub: what gidgethub leaves to us, and what a bad answer does to stored state."""

import asyncio
import math
import time
import weakref
from typing import Any

import pytest

from fixtures.github import BUILD_PERMISSIONS, faults
from ingest.shapes import Ref
from reconcile.github.call import API_VERSION, ATTEMPTS, YOUNG_TOKEN_PAUSES
from reconcile.github.client import IDENTITIES_KEPT
from reconcile.github.failures import TooHeavy, Transient, Wait
from store.vocabulary import Priority
from tests.support import descriptions
from tests.support.github_client import REPOSITORY, by_graphql, by_rest, client_of, is_a_read
from tests.support.harness import eventually, serving

LISTING = "/installation/repositories"


def is_read_by_token(request):
    return request.token.startswith("ghs_")


either_api = pytest.mark.parametrize("read", [by_rest, by_graphql])


# What gidgethub leaves to us


async def test_one_token_serves_many_calls_and_each_names_the_api_version(api, github, repo):
    assert all(await asyncio.gather(*(read(api, repo) for read in [by_rest, by_graphql] * 3)))
    assert len(github.tokens) == 1
    assert {request.headers["X-GitHub-Api-Version"] for request in github.requests} == {API_VERSION}


async def test_a_token_is_replaced_before_it_expires(api, github, repo):
    github.token_lifetime, github.clock_skew = 30, -30
    assert await by_rest(api, repo)
    assert await by_rest(api, repo)
    assert len(github.tokens) == 2
    assert 401 not in {request.status for request in github.requests}


async def test_with_thousands_of_installations_only_the_tokens_are_kept(api, github, repo):
    await by_rest(api, repo)
    first = weakref.ref(client_of(api, repo).identity)
    for other in range(1, IDENTITIES_KEPT + 1):
        api.installation(other, 0, Priority.SWEEP)
    assert first() is None
    assert await by_rest(api, repo)
    assert len(github.tokens) == 1


async def test_a_stale_epoch_does_not_bring_back_the_old_token(api, github, repo):
    await by_rest(api, repo)
    api.installation(repo.installation.id, 1, Priority.SWEEP)
    await by_rest(api, repo)
    assert len(github.tokens) == 2


@pytest.mark.parametrize("skew", [-50, 200])
async def test_the_jwt_allows_for_clock_skew(api, github, skew):
    github.clock_skew = skew
    assert await api.app.get("/app", Ref) == Ref(github.app_id)


async def test_installations_do_not_share_etags(api, github, repo):
    other = github.install("labs").add_repository("api")
    for each in (repo, other, repo, other):
        assert await client_of(api, each).all(LISTING, Ref, "repositories") == [Ref(each.id)]
    listings = [request for request in github.requests if request.route == LISTING]
    assert [request.status for request in listings] == [200, 200, 304, 304]
    assert "If-None-Match" not in listings[1].headers


async def test_a_wrapped_listing_is_paged_even_from_the_cache(api, github, repo):
    with github.quietly():
        repos = [repo, *(repo.installation.add_repository(f"r{n}") for n in range(100))]
    for _ in range(2):
        listed = await client_of(api, repo).all(LISTING, Ref, "repositories")
        assert listed == [Ref(each.id) for each in repos]


async def test_a_listing_without_its_list_is_empty_only_if_it_counts_none(api, github, repo):
    github.fail(lambda *_: faults.Answer({"total_count": 0}), LISTING)
    assert await client_of(api, repo).all(LISTING, Ref, "repositories") == []
    github.fail(lambda *_: faults.Answer({}), LISTING)
    with pytest.raises(Transient, match="no `repositories`"):
        await client_of(api, repo).all(LISTING, Ref, "repositories")


async def test_partial_graphql_data_comes_with_its_errors(api, repo):
    query = "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Repository { name } } }"
    data, [error] = await client_of(api, repo).graphql(query, Any, ids=[repo.node_id, "R_none"])
    assert data == {"nodes": [{"name": "web"}, None]}
    assert (error.type, error.path) == ("NOT_FOUND", ["nodes", 1])


async def test_a_former_name_is_followed(api, repo):
    repo.rename("site")
    assert await client_of(api, repo).get("/repos/acme/web", Ref) == Ref(repo.id)


@pytest.mark.parametrize(
    ("rest", "graphql"),
    [
        ("https://api.github.com", "https://api.github.com/graphql"),
        ("https://api.acme.ghe.com", "https://api.acme.ghe.com/graphql"),
        ("https://git.example.com/api/v3", "https://git.example.com/api/graphql"),
    ],
)
async def test_the_graphql_address_follows_from_the_rest_one(connected, rest, graphql):
    assert (await connected(rest)).graphql_url == graphql


async def test_enterprise_server(start, github, repo):
    github.unknown_reads = 0
    repo.open_pull(conflicting=True)
    hookstate = await start(github_api_url=f"{github.url}/api/v3", settle_seconds=0)
    assert len(await hookstate.triggers()) == 1
    assert {request.path.split("/")[2] for request in github.requests} == {"v3", "graphql"}


# Failures


@either_api
@pytest.mark.parametrize(
    "fault",
    [faults.RESET, faults.SERVER_ERROR, faults.BAD_CREDENTIALS],
    ids=["reset", "500", "401"],
)
async def test_a_passing_fault_is_retried(api, github, repo, read, fault):
    github.fail(fault, when=is_a_read)
    assert await read(api, repo)
    assert len(github.tokens) == 1


async def test_a_young_token_is_tried_again(api, github, repo):
    assert sum(YOUNG_TOKEN_PAUSES) > 3
    github.token_delay = 0.5
    assert all(await asyncio.gather(by_rest(api, repo), by_graphql(api, repo)))
    assert len(github.tokens) == 1


async def test_a_token_that_has_worked_is_replaced_at_its_first_refusal(api, github, repo):
    await by_rest(api, repo)
    github.expire_tokens()
    assert await by_rest(api, repo)
    assert [request.status for request in github.requests] == [201, 200, 401, 201, 200]


async def test_retries_are_bounded(api, github, repo):
    failure = github.fail(faults.HTML_502, REPOSITORY, times=math.inf)
    with pytest.raises(Transient, match=r"^GitHub answered 502$"):
        await by_rest(api, repo)
    assert failure.hits == ATTEMPTS


async def test_every_call_has_a_timeout(connected, github, repo):
    api = await connected(timeout=0.3)
    github.fail(faults.HANG, REPOSITORY)
    assert await by_rest(api, repo)
    github.fail(faults.HANG, "/graphql")
    with pytest.raises(TooHeavy, match="in time"):
        await by_graphql(api, repo)


@pytest.mark.parametrize(
    "body",
    ["<html>", {"errors": [{"message": "no"}]}, {"data": {}, "errors": "no"}],
    ids=repr,
)
async def test_a_graphql_answer_without_data_is_a_failure(api, github, repo, body):
    github.fail(lambda *_: faults.Answer(body), "/graphql", times=math.inf)
    with pytest.raises(Transient):
        await by_graphql(api, repo)


@pytest.mark.parametrize(
    ("read", "fault", "seconds"),
    [
        pytest.param(by_rest, faults.secondary_limit(retry_after=30), 30, id="429"),
        pytest.param(by_rest, faults.SECONDARY_LIMIT, 60, id="403-with-no-advice"),
        pytest.param(by_rest, faults.primary_limit(900), 900, id="spent"),
        pytest.param(by_graphql, faults.secondary_limit(30, 403), 30, id="graphql-403"),
        pytest.param(by_graphql, faults.primary_limit(900), 900, id="graphql-spent"),
        pytest.param(by_graphql, faults.GRAPHQL_RATE_LIMIT, 60, id="graphql-200"),
    ],
)
async def test_a_limit_silences_that_installation_only(api, github, repo, read, fault, seconds):
    failure = github.fail(fault, installation=repo.installation, when=is_a_read, times=math.inf)
    began = time.time()
    for _ in range(2):
        with pytest.raises(Wait) as wait:
            await read(api, repo)
        assert began <= wait.value.until - seconds <= time.time() + 1
    assert failure.hits == 1
    assert await read(api, github.install("labs").add_repository("api"))


async def test_quota_goes_to_verify_first_then_to_conflict_checks(api, repo):
    quota = repo.installation.quota["graphql"]
    quota.limit = 40
    for priority, left in [(Priority.SWEEP, 20), (Priority.CONFLICTS, 2), (Priority.VERIFY, 0)]:
        with pytest.raises(Wait):  # noqa: PT012
            while True:
                await by_graphql(api, repo, priority)
        assert quota.remaining == left


# What a gateway sees of them


async def test_a_query_that_goes_wrong_is_halved(start, github, repo):
    github.unknown_reads = 0
    github.max_pulls_per_query, github.too_heavy = 1, faults.something_went_wrong
    with github.quietly():
        for number in range(3):
            repo.open_pull(f"change-{number}", conflicting=True)
    hookstate = await start(settle_seconds=0)
    assert len(await hookstate.triggers()) == 3


async def test_githubs_own_reason_reaches_whoever_asked(conflict, github, repo):
    hookstate, _, trigger = conflict
    github.fail(
        faults.ip_allow_list, installation=repo.installation, when=is_read_by_token, times=math.inf
    )

    refused = await hookstate.verify(trigger)
    assert refused.refusal == (502, "github_request_failed")
    assert "IP allow list" in refused.error["message"]
    claim = f"/v1/conflict-triggers/{trigger['id']}/claim"
    assert "IP allow list" in (await hookstate.post(claim, {"holder": "a"})).error["message"]
    linked = await hookstate.put("/v1/factories/blue", {"links": ["acme/web"]})
    assert "IP allow list" in linked.data["lastError"]
    for job in ("installations", "protection", "pulls"):
        assert "IP allow list" in (await hookstate.reconcile(job))["errors"][0]["message"]
    assert "IP allow list" in (await hookstate.access(repo))["protection"]["lastError"]
    assert [each["id"] for each in await hookstate.triggers()] == [trigger["id"]]

    repo.push()
    await github.deliver()
    file = await hookstate.get("/v1/repositories/acme/web/files/.outerlayer/policy.yaml")
    assert "IP allow list" in file.error["message"]


async def test_a_limit_is_waited_out_and_changes_no_verdict(start, github, repo):
    repo.add_ruleset()
    hookstate = await start()
    cursor = await hookstate.cursor()
    github.requests.clear()
    github.fail(faults.secondary_limit(retry_after=1), "/graphql")

    assert (await hookstate.reconcile("protection"))["status"] == "succeeded"

    limited, repeated, *_ = github.requests
    assert repeated.at - limited.at >= 1
    assert await hookstate.events(cursor=cursor) == []


async def test_a_sweep_that_waits_for_quota_holds_up_no_conflict_check(start, github, repo):
    github.unknown_reads = 0
    quota = repo.installation.quota["graphql"]
    hookstate = await start(settle_seconds=0)
    quota.used = quota.limit // 2
    await hookstate.reconcile("protection")

    run = (await hookstate.post("/v1/reconcile-runs", {"job": "pulls"})).data

    async def is_waiting():
        return (await hookstate.get(f"/v1/reconcile-runs/{run['id']}")).data["waitingUntil"]

    await eventually(is_waiting)
    repo.open_pull(conflicting=True)
    await github.deliver()
    assert len(await eventually(hookstate.triggers)) == 1


async def test_a_failed_read_keeps_the_last_good_value_and_shows_in_health(start, github, repo):
    repo.add_ruleset()
    hookstate = await start()
    good = (await hookstate.access(repo))["protection"]
    failure = github.fail(faults.HTML_502, "/graphql", times=math.inf)

    assert (await hookstate.reconcile("protection"))["status"] == "failed"
    assert (await hookstate.access(repo))["protection"] == good | {
        "lastError": "GitHub answered 502"
    }
    assert (await hookstate.health())["status"] == "degraded"

    failure.clear()
    github.fail(faults.HTML_502, "/graphql")
    assert (await hookstate.reconcile("protection"))["status"] == "succeeded"
    assert (await hookstate.access(repo))["protection"]["lastError"] is None
    assert (await hookstate.health())["status"] == "healthy"


async def test_a_hanging_installation_delays_no_other(tmp_path, github, repo, database_url):
    github.unknown_reads = 0
    github.fail(faults.HANG, installation=repo.installation, times=math.inf)
    with github.quietly():
        github.install("labs").add_repository("api").open_pull(conflicting=True)

    async with serving(tmp_path, github, database_url=database_url, settle_seconds=0) as hookstate:
        [trigger] = await eventually(hookstate.triggers)

    assert trigger["repository"] == "labs/api"


@pytest.mark.sqlite
async def test_no_credential_is_stored_or_reported(hookstate, github, tmp_path):
    def echo(request, now):
        return faults.status(422, f"Cannot use {request.token}")(request, now)

    github.fail(echo, times=math.inf)
    runs = [await hookstate.reconcile(job) for job in ("installations", "protection")]

    assert [run["status"] for run in runs] == ["failed", "failed"]
    kept = repr(runs).encode() + b"".join(f.read_bytes() for f in (tmp_path / "data").iterdir())
    for token in {request.token for request in github.requests} - {None}:
        assert token[:60].encode() not in kept


async def test_github_describes_every_call_that_is_made(start, github):
    descriptions.shared_folder()
    github.unknown_reads = 0
    with github.quietly():
        acme = github.install("acme", BUILD_PERMISSIONS | {"administration": "read"})
        web_, api, old = (acme.add_repository(name) for name in ("web", "api", "old"))
        web_.add_ruleset()
        web_.add_environment("preview", ["*"])
        api.protect(approvals=None)
    hookstate = await start(settle_seconds=0)

    web_.open_pull(conflicting=True)
    github.lose()
    await hookstate.reconcile("deliveries")
    old.remove()
    github.refused_fields.add("Repository.rulesets")
    await hookstate.reconcile("installations", repository="acme/web")
    await hookstate.reconcile("protection")
    await hookstate.idle(horizon=0)

    for request in github.requests:
        descriptions.check_request(request)
    assert len({request.route for request in github.requests}) > 15
