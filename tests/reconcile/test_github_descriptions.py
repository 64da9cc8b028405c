"""The simulated GitHub is only worth trusting where it agrees with the real one."""

import asyncio
import base64
import json
import math
import time
from dataclasses import replace

import aiohttp
import graphql
import jwt
import pytest
from aiohttp import web
from yarl import URL

from fixtures import signing
from fixtures.github import BUILD_PERMISSIONS, GitHub, User, faults, git, protection_bodies
from fixtures.github.graphql_schema import SCHEMA
from fixtures.github.server import ROUTES
from tests.support import descriptions

ADMIN = BUILD_PERMISSIONS | {"administration": "read"}

PULL = """query($id: ID!) { node(id: $id) { ... on PullRequest { headRefOid mergeable } } }"""
BLOB = """
query($id: ID!, $expression: String) { node(id: $id) { ... on Repository {
  object(expression: $expression) { oid ... on Blob { text isTruncated isBinary } }
} } }"""
SWEEP = """
query($ids: [ID!]!, $first: Int = 100, $after: String, $admin: Boolean = false) {
  nodes(ids: $ids) { ... on Repository {
    id nameWithOwner isEmpty
    pullRequests(states: OPEN, first: $first, after: $after) {
      pageInfo { hasNextPage endCursor } nodes { ...pull }
    }
    rulesets(first: 10) { nodes { databaseId name enforcement updatedAt source { __typename } } }
    defaultBranchRef {
      name
      rules(first: 10) { nodes {
        type repositoryRuleset { databaseId }
        parameters { ... on PullRequestParameters { requiredApprovingReviewCount } }
      } }
      refUpdateRule { requiredApprovingReviewCount }
      branchProtectionRule @include(if: $admin) { requiresApprovingReviews }
    }
  } }
}
fragment pull on PullRequest {
  id number state isDraft isCrossRepository headRefName headRefOid baseRefName
  baseRef { target { oid } } updatedAt mergeable
}
"""


class Client:
    """Just enough of a GitHub App to ask questions."""

    def __init__(self, github, http):
        self.github, self.http, self.token = github, http, None

    def jwt(self, key=None, **claims):
        now = int(time.time())
        claims = {"iss": self.github.client_id, "iat": now - 60, "exp": now + 540} | claims
        return jwt.encode(claims, jwt.Key.load(key or self.github.private_key, "RS256"), "RS256")

    async def call(self, path, token=None, method="GET", headers=None, **options):
        token = self.token if token is None else token
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        response = await self.http.request(
            method, self.github.url + path, headers=headers, **options
        )
        await response.read()
        return response

    async def log_in(self, inst, **narrowing):
        path = f"/app/installations/{inst.id}/access_tokens"
        response = await self.call(path, self.jwt(), "POST", json=narrowing)
        self.token = (await response.json())["token"]

    async def query(self, text, **variables):
        body = {"query": text, "variables": variables}
        return await (await self.call("/graphql", method="POST", json=body)).json()

    async def answers(self, pull, reads):
        nodes = [(await self.query(PULL, id=pull.node_id))["data"]["node"] for _ in range(reads)]
        return [node and node["mergeable"] for node in nodes]


@pytest.fixture
async def simulator():
    async with GitHub() as github:
        github.keep_bodies = True
        yield github


@pytest.fixture
def web_repo(simulator):
    return simulator.install("acme").add_repository("web", private=True)


@pytest.fixture
async def app(simulator, web_repo):
    async with aiohttp.ClientSession() as http:
        client = Client(simulator, http)
        await client.log_in(web_repo.installation)
        yield client


# Against the descriptions


def test_our_graphql_schema_is_a_subset_of_the_real_one():
    real = descriptions.real_schema()
    for name, ours in SCHEMA.type_map.items():
        theirs = real.type_map[name]
        assert type(ours) is type(theirs), name
        for part in ("values", "types", "interfaces"):
            members = [{str(each) for each in getattr(t, part, ())} for t in (ours, theirs)]
            assert members[0] <= members[1], name
        for field_name, field in getattr(ours, "fields", {}).items():
            real_field = theirs.fields[field_name]
            assert str(field.type) == str(real_field.type), (name, field_name)
            arguments, real_arguments = signature(field), signature(real_field)
            assert arguments.items() <= real_arguments.items(), (name, field_name)
            omitted = real_arguments.keys() - arguments.keys()
            assert not any(graphql.is_required_argument(real_field.args[a]) for a in omitted)


def signature(field):
    def default(argument):
        value = argument.ast_node and argument.ast_node.default_value
        return value and graphql.print_ast(value)

    return {name: (str(a.type), default(a)) for name, a in getattr(field, "args", {}).items()}


def test_every_payload_fits_its_description():
    github = GitHub()
    github.ping()
    acme, solo = github.install("acme", ADMIN), github.install("contributor", ADMIN, kind="User")
    repo = acme.add_repository("web")
    pull = repo.open_pull()
    pull.push()
    pull.retarget("dev")
    pull.set_draft(True)
    pull.set_draft(False)
    pull.label()
    pull.close()
    pull.reopen()
    pull.merge()
    repo.open_pull(from_fork=True, author=User("builder[bot]", 9, "Bot")).push()
    repo.delete_branch("fix")
    for ruleset in (repo.add_ruleset(), acme.add_ruleset(rule="branch_name_pattern")):
        ruleset.edit(enforcement="evaluate")
        ruleset.delete()
    repo.protect()
    repo.protect(approvals=None)
    repo.unprotect()
    repo.archive()
    repo.unarchive()
    repo.rename("site")
    repo.set_default_branch("dev")
    repo.transfer(solo)
    repo.transfer(acme)
    repo.delete()
    acme.rename_account("labs")
    acme.accept()
    acme.suspend()
    acme.unsuspend()
    acme.uninstall()

    sent = [(delivery.event, delivery.payload) for delivery in github.outbox]
    event = "branch_protection_configuration"
    sent.append((event, protection_bodies.branch_protection_configuration("enabled", repo)))
    for event, payload in sent:
        descriptions.check_webhook(event, payload)
    assert len({event for event, _ in sent}) == 11


async def test_every_rest_answer_fits_its_description(simulator, web_repo, app):
    inst = web_repo.installation
    inst.accept(ADMIN)
    inst.add_ruleset(rule="branch_name_pattern")
    ruleset = web_repo.add_ruleset()
    web_repo.protect()
    for name, policy in [("preview", None), ("staging", "protected"), ("eu/prod", ["release/*"])]:
        web_repo.add_environment(name, policy)
    simulator.install("contributor", kind="User").suspend()
    simulator.install_on_enterprise("acme", id=inst.account_id)
    pull = web_repo.open_pull(files={"README.md": "New\n", "vendor": git.submodule("1" * 40)})
    simulator.lose()
    await app.log_in(inst, repositories=["web"])

    for path in [
        "/app",
        "/app/hook/config",
        "/app/hook/deliveries?per_page=100",
        f"/app/hook/deliveries/{simulator.attempts[0].id}",
        "/app/installations",
        f"/api/v3/app/installations/{inst.id}",
        "/repos/acme/web/installation",
    ]:
        assert (await app.call(path, app.jwt())).status == 200, path
    web_repo.rename("site")  # so that each of these is redirected first
    for path in [
        "",
        "/rules/branches/main",
        "/rulesets?includes_parents=true",
        f"/rulesets/{ruleset.id}",
        "/branches?protected=true",
        "/branches/main",
        "/branches/main/protection",
        "/environments",
        "/environments/eu%2Fprod/deployment-branch-policies",
        f"/compare/main...{pull.head_sha}",
        f"/git/commits/{pull.head_sha}",
        f"/git/trees/{pull.head_sha}?recursive=1",
        f"/git/blobs/{web_repo.resolve('main:README.md').oid}",
        "/pulls/1",
    ]:
        response = await app.call("/repos/ACME/web" + path)
        assert [response.history[0].status, response.status] == [301, 200], path
    await app.call("/installation/repositories")
    await app.call("/users/hookstate-test%5Bbot%5D")
    await app.query(SWEEP, ids=[web_repo.node_id])

    form = {"manifest": json.dumps({"url": simulator.url, "redirect_url": simulator.url})}
    for path in ["/settings/apps/new", "/organizations/acme/settings/apps/new"]:
        response = await app.call(path + "?state=x", "", "POST", data=form, allow_redirects=False)
    reply = URL(response.headers["Location"]).query
    assert reply["state"] == "x"
    for status in (201, 404):
        path = f"/app-manifests/{reply['code']}/conversions"
        assert (await app.call(path, "", "POST")).status == status

    answered = {r.route for r in simulator.requests if r.status in (200, 201, 302)}
    assert answered == {route.template for route in ROUTES}
    for request in simulator.requests:
        descriptions.check_request(request)


@pytest.mark.parametrize(
    "mistake",
    [
        pytest.param({"method": "PUT"}, id="method"),
        pytest.param({"params": {"limit": "5"}}, id="parameter"),
        pytest.param({"response": {"total_count": 1, "repositories": [{"id": 1}]}}, id="answer"),
    ],
)
async def test_the_rest_check_notices_a_mistake(simulator, app, mistake):
    await app.call("/installation/repositories")
    with pytest.raises(AssertionError):
        descriptions.check_rest(replace(simulator.requests[-1], **mistake))


# Against what GitHub documents, or is known to do


def test_the_signature_matches_the_published_test_vector():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert signing.sign("It's a Secret to Everybody", b"Hello, World!") == f"sha256={digest}"


def test_a_pull_request_payload_is_as_big_as_a_real_one():
    github = GitHub()
    github.install("acme").add_repository("web").open_pull().push()
    assert 23_000 < len(github.outbox[-1].body) < 25_000


def test_webhooks_need_permission_and_a_working_installation():
    github = GitHub()
    inst = github.install("acme")
    repo = inst.add_repository("web")
    github.forget()
    repo.add_ruleset()
    inst.suspend()
    repo.push()
    inst.unsuspend()
    repo.remove()
    repo.push()
    assert [delivery.action for delivery in github.outbox] == ["suspend", "unsuspend", "removed"]


async def test_deliveries_are_signed_and_logged_newest_first(simulator, app, aiohttp_server):
    async def receive(request):
        signed = request.headers["X-Hub-Signature-256"] == signing.sign("s", await request.read())
        return web.Response(status=202 if signed else 401)

    receiver = web.Application()
    receiver.router.add_post("/", receive)
    url = str((await aiohttp_server(receiver)).make_url("/"))
    first, second = simulator.outbox
    assert await simulator.deliver([second]) == [0]
    assert await simulator.deliver([first, second], url=url) == [202, 202]

    page = await app.call("/app/hook/deliveries?per_page=2", app.jwt())
    rest = await app.call(page.links["next"]["url"].path_qs, app.jwt())
    log = [(a["guid"], a["redelivery"]) for a in await page.json() + await rest.json()]
    assert log == [(second.guid, True), (first.guid, False), (second.guid, False)]
    assert not rest.links


async def test_a_jwt_needs_a_live_key_and_sound_times(simulator, app):
    old = simulator.private_key
    simulator.rotate_key()
    assert (await app.call("/app", app.jwt(old))).status == 200
    simulator.revoke_key(old)
    now = int(time.time())
    for token in (app.jwt(old), app.jwt(iat=now + 30), app.jwt(exp=now + 660), app.token):
        assert (await app.call("/app", token)).status == 401


async def test_a_token_lacks_permissions_accepted_after_it_was_minted(web_repo, app):
    web_repo.protect()
    web_repo.installation.accept(ADMIN)
    assert (await app.call("/repos/acme/web/branches/main/protection")).status == 403
    await app.log_in(web_repo.installation)
    assert (await app.call("/repos/acme/web/branches/main/protection")).status == 200


async def test_a_304_is_free_and_a_spent_quota_refuses(web_repo, app):
    inst = web_repo.installation
    unchanged = {"If-None-Match": (await app.call("/repos/acme/web")).headers["ETag"]}
    assert (await app.call("/repos/acme/web", headers=unchanged)).status == 304
    assert inst.quota["core"].used == 1
    await app.log_in(inst)
    assert (await app.call("/repos/acme/web", headers=unchanged)).status == 200

    inst.quota["core"].limit, inst.quota["graphql"].limit = 2, 0
    refused = await app.call("/repos/acme/web")
    assert (refused.status, refused.headers["x-ratelimit-remaining"]) == (403, "0")
    assert (await app.query(SWEEP, ids=[]))["errors"][0]["type"] == "RATE_LIMITED"


async def test_mergeability_is_lazy_and_can_be_stale(web_repo, app):
    pull = web_repo.open_pull(conflicting=True)
    pull.lag(1)
    assert await app.answers(pull, 3) == [None, "UNKNOWN", "CONFLICTING"]
    pull.push(conflicting=False)
    pull.repeat_stale(1)
    assert await app.answers(pull, 3) == ["CONFLICTING", "UNKNOWN", "MERGEABLE"]
    pull.stay_unknown(math.inf)
    web_repo.push(conflicts=[pull])
    assert await app.answers(pull, 2) == ["UNKNOWN", "UNKNOWN"]
    pull.stay_unknown(0)
    assert await app.answers(pull, 1) == ["CONFLICTING"]


async def test_a_wrong_answer_can_outlast_pushes_and_unknown_can_wait_for_rest(web_repo, app):
    pull, tip = web_repo.open_pull(), web_repo.branches["main"]
    web_repo.push(conflicts=[pull])
    pull.keep_saying("CONFLICTING", 2)
    web_repo.push(sha=tip)
    assert await app.answers(pull, 4) == ["CONFLICTING", "CONFLICTING", "UNKNOWN", "MERGEABLE"]

    pull.stay_unknown_until_rest()
    assert await app.answers(pull, 2) == ["UNKNOWN", "UNKNOWN"]
    assert (await (await app.call("/repos/acme/web/pulls/1")).json())["mergeable"] is None
    assert await app.answers(pull, 1) == ["MERGEABLE"]

    upper = web_repo.open_pull(stacked_on=pull)
    web_repo.push(conflicts=[pull])
    assert (await app.answers(upper, 2), upper.conflicting) == (["UNKNOWN", "CONFLICTING"], False)
    upper.hidden = True
    assert await app.answers(upper, 1) == [None]


async def test_a_comparison_is_cut_and_follows_renames(web_repo, app):
    readme = web_repo.read("README.md")
    many = {f"many/{n}": str(n) for n in range(400)}
    pull = web_repo.open_pull(files={"README.md": None, "ABOUT.md": readme, **many})
    pull.push()
    path = f"/repos/acme/web/compare/main...{pull.head_sha}?per_page=1"
    first, second = [await (await app.call(f"{path}&page={page}")).json() for page in (1, 2)]
    assert (len(first["files"]), first["files"][0]["previous_filename"]) == (300, "README.md")
    assert ("files" in second, second["commits"][0]["sha"]) == (False, pull.head_sha)

    stranger = web_repo.open_pull(unrelated=True).head_sha
    refused = await app.call(f"/repos/acme/web/compare/main...{stranger}")
    assert (refused.status, (await refused.json())["message"][:18]) == (404, "No common ancestor")


async def test_a_blob_is_cut_and_decoded_in_graphql_and_whole_in_rest(web_repo, app):
    files = {"long": b"a" * 512_001, "latin": b"caf\xe9", "binary": b"\0"}
    web_repo.push(files=files)
    shown = {}
    for path, content in files.items():
        answer = await app.query(BLOB, id=web_repo.node_id, expression=f"HEAD:{path}")
        oid, *shown[path] = answer["data"]["node"]["object"].values()
        whole = await (await app.call(f"/repos/acme/web/git/blobs/{oid}")).json()
        assert base64.b64decode(whole["content"]) == content
    assert shown == {
        "long": ["a" * 512_000, True, None],
        "latin": ["caf\ufffd", False, False],
        "binary": [None, False, True],
    }


async def test_graphql_reports_each_failed_part_with_its_path(simulator, web_repo, app):
    labs = simulator.install("labs")
    hidden, broken = labs.add_repository("secret", private=True), labs.add_repository("api")
    broken.broken = True
    simulator.refused_fields.add("Ref.rules")
    answer = await app.query(SWEEP, ids=[r.node_id for r in (hidden, broken, web_repo)], admin=True)
    assert [(error["type"], error["path"][1:]) for error in answer["errors"]] == [
        ("NOT_FOUND", [0]),
        ("INTERNAL", [1]),
        ("FORBIDDEN", [2, "defaultBranchRef", "rules"]),
        ("FORBIDDEN", [2, "defaultBranchRef", "branchProtectionRule"]),
    ]
    assert answer["data"]["nodes"][2]["nameWithOwner"] == "acme/web"


async def test_graphql_pages_charges_and_limits(simulator, web_repo, app):
    ids = [web_repo.node_id]
    await app.query(SWEEP, ids=ids * 100)
    assert simulator.requests[-1].cost == 3
    assert (await app.query(SWEEP, ids=ids * 101))["errors"][0]["type"] == "ARGUMENT_LIMIT"

    first, *_ = [web_repo.open_pull() for _ in range(3)]
    simulator.max_pulls_per_query = 2
    with pytest.raises(aiohttp.ContentTypeError):
        await app.query(SWEEP, ids=ids)
    page = (await app.query(SWEEP, ids=ids, first=2))["data"]["nodes"][0]["pullRequests"]
    first.close()
    rest = await app.query(SWEEP, ids=ids, after=page["pageInfo"]["endCursor"])
    assert [pull["number"] for pull in rest["data"]["nodes"][0]["pullRequests"]["nodes"]] == [3]


async def test_calls_can_be_dropped_hung_and_held(simulator, web_repo, app):
    pull = web_repo.open_pull()
    simulator.fail(faults.RESET, route="/graphql")
    with pytest.raises(aiohttp.ClientConnectionError):
        await app.query(PULL, id=pull.node_id)
    simulator.fail(faults.HANG, installation=web_repo.installation)
    with pytest.raises(TimeoutError):
        await app.call("/repos/acme/web", timeout=aiohttp.ClientTimeout(total=0.2))

    gate, head = simulator.hold("/graphql"), pull.head_sha
    context = asyncio.create_task(app.query(PULL, id=pull.node_id))
    await gate.reached()
    pull.push()
    gate.release()
    assert (await context)["data"]["node"]["headRefOid"] == head
