"""No factory sees another's data, whatever becomes of names and owners."""

import asyncio
import json
import math
from itertools import permutations

import pytest

from fixtures.github import User, faults
from hookstate import linking
from hookstate.api import keyring
from store.apply.pull_order import LONGEST_LAG_SECONDS
from tests.support.clock import MovableClock
from tests.support.harness import eventually, serving


async def ids(gateway):
    reports = await gateway.every("/v1/repositories/access")
    return [report["repositoryId"] for report in reports]


async def factory(hookstate, name="blue"):
    return (await hookstate.get(f"/v1/factories/{name}")).data


def take_the_name(repo):
    """Renames acme/web to payroll, and returns a new acme/web."""
    repo.rename("payroll")
    return repo.installation.add_repository("web")


@pytest.fixture
def labs(github):
    with github.quietly():
        return github.install("labs")


async def test_linking_asks_github_who_holds_the_names(conflict, github, repo):
    hookstate, _, trigger = conflict
    new_web = take_the_name(repo)
    repo.installation.rename_account("apex")
    new_acme = github.install("acme")

    blue = await hookstate.tenant("blue", "apex/web", "acme", resolve_conflicts=True)

    assert await ids(blue) == [new_web.id]
    assert new_acme.id in [each["id"] for each in await blue.every("/v1/installations")]
    await github.deliver()
    await hookstate.idle(horizon=0)
    assert await ids(blue) == [new_web.id]
    assert (await blue.verify(trigger)).status == 404


async def test_a_late_rename_binds_no_link(hookstate, github, repo):
    repo.rename("site")
    late = github.forget()
    repo.rename("payroll")
    await github.deliver()
    blue = await hookstate.tenant("blue", "acme/site")

    await github.deliver(late)
    await hookstate.idle(horizon=0)

    assert await ids(blue) == [None]
    assert await blue.event_types() == ["factory.changed"]


async def test_nor_one_that_was_made_before_the_app_was_set_up(start, github, repo):
    blue = await (await start(reconciling=False)).tenant("blue", "acme/site")
    hookstate = await start()
    repo.rename("site")
    late = github.forget()
    repo.rename("payroll")

    await github.deliver(late)
    await hookstate.idle(horizon=0)

    assert await ids(blue) == [None]


async def test_while_github_is_down_a_link_waits(hookstate, github, repo):
    new_web = take_the_name(repo)
    outage = github.fail(faults.status(403, "Blocked by the IP allow list"), times=math.inf)

    answer = (await hookstate.put("/v1/factories/blue", {"links": ["acme/web"]})).data

    assert answer["unboundLinks"] == ["acme/web"]
    assert "IP allow list" in answer["lastError"]
    await hookstate.idle(horizon=0)
    outage.clear()
    blue = await hookstate.tenant("blue", "acme/web")
    assert await ids(blue) == [new_web.id]


async def test_a_waiting_link_binds_by_itself_and_the_feed_says_so(hookstate, github, repo):
    new_web = take_the_name(repo)
    github.fail(faults.status(500), "/app", times=3)
    blue = await hookstate.tenant("blue", "acme/web")

    await eventually(lambda: blue.events(type="repository.added"))

    assert await ids(blue) == [new_web.id]
    changes = await blue.events(type="factory.changed")
    assert [each["data"]["unboundLinks"] for each in changes] == [["acme/web"], []]


async def test_names_are_asked_about_in_batches(start, github, repo):
    with github.quietly():
        names = [
            repo.installation.add_repository(f"r{n}", empty=True).full_name for n in range(120)
        ]
    hookstate = await start()
    github.requests.clear()

    answer = (await hookstate.put("/v1/factories/blue", {"links": names})).data
    assert (await hookstate.put("/v1/factories/blue", answer)).data == answer

    assert (answer["unboundLinks"], len(answer["links"])) == ([], 120)
    assert len(github.requests) == 3


async def test_with_reconciling_off_stored_names_serve(start, github):
    hookstate = await start(reconciling=False)
    web = github.install("acme").add_repository("web")
    await github.deliver()
    blue = await hookstate.tenant("blue", "acme/web", "labs")
    api = github.install("labs").add_repository("api")
    await github.deliver()
    assert await ids(blue) == [web.id, api.id]


async def test_a_transfer_is_a_wall(conflict, github, repo, labs):
    hookstate, pull, old_trigger = conflict
    closed = repo.open_pull("abandoned")
    former_head = pull.head_sha
    pull.push()
    closed.close()
    await github.deliver()
    await hookstate.idle(horizon=0)
    blue = await hookstate.tenant("blue", "acme/web", resolve_conflicts=True)
    green = await hookstate.tenant("green", "labs")
    cursor = await blue.cursor()

    repo.transfer(labs, "site")
    await github.deliver()
    [new_trigger] = await eventually(green.triggers)

    told = await blue.events(cursor=cursor)
    assert [event["type"] for event in told][-2:] == ["repository.removed", "factory.changed"]
    assert told[-1]["data"]["lapsedLinks"] == ["acme/web"]
    [report] = await blue.every("/v1/repositories/access")
    assert [(f["code"], f["level"]) for f in report["findings"]] == [("link_lapsed", "fail")]
    assert (await blue.verify(new_trigger)).status == 404
    assert "labs" not in json.dumps([await blue.events(), report, await factory(hookstate)])

    assert await green.triggers(state="all") == [new_trigger]
    assert (await green.get(f"/v1/conflict-triggers/{old_trigger['id']}")).status == 404
    assert (await green.get(f"/v1/repositories/labs/site/pulls/{closed.number}")).status == 404
    assert await green.head_moves(repo, pull.number) == []
    seen = json.dumps(await green.events())
    assert [word for word in ("acme", "abandoned", former_head) if word in seen] == []
    assert len(await hookstate.head_moves(repo, pull.number)) == 1

    repo.transfer(github.accounts["acme"].installation, "web")
    await github.deliver()
    await eventually(blue.triggers)
    assert (await factory(hookstate))["lapsedLinks"] == []


async def test_a_new_owner_inherits_no_attempts(conflict, github, repo, labs):
    hookstate, _, trigger = conflict
    green = await hookstate.tenant("green", "labs")
    claim = f"/v1/conflict-triggers/{trigger['id']}/claim"
    assert (await hookstate.post(claim, {"holder": "one"})).status == 200
    assert (await hookstate.request("DELETE", f"{claim}?holder=one")).data["attempts"] == 1

    repo.transfer(labs)
    await github.deliver()

    assert [each["attempts"] for each in await eventually(green.triggers)] == [0]


@pytest.mark.parametrize("fails", ["before", "after"])
async def test_nor_a_read_that_failed_for_the_former_owner(hookstate, github, repo, labs, fails):
    green, acme = await hookstate.tenant("green", "labs"), repo.installation
    github.fail(faults.status(403, "Blocked"), "/graphql", acme, times=math.inf)
    former_reads = github.hold("/graphql")
    new_reads = github.hold(when=lambda request: request.installation_id == labs.id)
    run = asyncio.create_task(hookstate.reconcile("protection"))
    await former_reads.reached()

    async def fail():
        former_reads.release()
        await run

    if fails == "before":
        await fail()
    repo.transfer(labs)
    await github.deliver([each for each in github.forget() if each.event == "repository"])
    await fail()

    assert await ids(green) == [repo.id]
    page = (await green.get("/reads")).body
    assert [word for word in ("acme", "Blocked") if word in page] == []
    new_reads.release()


async def test_each_owner_hears_its_own_once_in_every_order(start, github, labs):
    hookstate = await start(reconciling=False)
    acme = github.install("acme")
    labs.add_repository("api")
    await github.deliver()
    blue, green = await hookstate.tenant("blue", "acme"), await hookstate.tenant("green", "labs")
    sender = github.sender
    for n, order in enumerate(permutations(range(4))):
        repo = acme.add_repository(f"web{n}")
        [old_added] = github.forget()
        repo.open_pull("old-branch")
        await github.deliver()
        cursor = await hookstate.cursor()
        repo.transfer(labs, f"site{n}")
        github.sender = User("new-colleague", 7)
        repo.open_pull("new-branch")
        github.sender = sender
        removed, added, _, *pushed, opened = github.forget()

        await github.deliver([[removed, added, opened, old_added][at] for at in order] + pushed)

        new = [e for e in await green.events(cursor=cursor) if not e["initial"]]
        assert [e["type"] for e in new] == ["repository.added", "pull_request.opened"], order
        old = await blue.events(cursor=cursor)
        assert old[-1]["type"] == "repository.removed", order
        assert "site" not in json.dumps(old)
        assert "new-" not in json.dumps(old)


async def test_a_public_repository_is_not_followed_past_an_unheard_transfer(
    hookstate, github, repo, labs
):
    blue = await hookstate.tenant("blue", "acme")
    with github.quietly():
        repo.transfer(labs)
        repo.add_ruleset("labs-rules")
        repo.open_pull("labs-branch")
    for job in ("pulls", "protection"):
        await hookstate.reconcile(job)
    await eventually(lambda: hookstate.events(type="pull_request.opened"))
    assert "labs" not in json.dumps(await blue.events())


async def test_nor_are_its_files(start, github, repo, labs):
    clock = github.machine_time = MovableClock()
    hookstate = await start()
    blue, policy = await hookstate.tenant("blue", "acme"), ".outerlayer/policy.yaml"
    repo.push(files={policy: "of acme"})
    await github.deliver()
    with github.quietly():
        repo.transfer(labs)
        repo.push(files={policy: "of labs"})
    clock.skipped = LONGEST_LAG_SECONDS + 1

    answer = await blue.get(f"/v1/repositories/acme/web/files/{policy}")

    assert answer.status in (404, 503), answer.body


async def test_a_renamed_account_is_not_taken_for_a_transfer(hookstate, github, repo):
    blue = await hookstate.tenant("blue", "acme/web")
    with github.quietly():
        repo.installation.rename_account("apex")
        repo.open_pull()
    await hookstate.reconcile("pulls")
    [opened] = await eventually(lambda: blue.events(type="pull_request.opened"))
    assert opened["repository"] == "apex/web"


async def test_a_deleted_factory_leaves_nothing_to_its_namesake(start, repo, labs, monkeypatch):
    for module in (keyring, linking):
        monkeypatch.setattr(module, "TRUST_SECONDS", 0.3)
    hookstate = await start()
    old = await hookstate.tenant("blue", "acme", resolve_conflicts=True)
    assert (await old.get("/v1/installations")).status == 200
    assert (await hookstate.request("DELETE", "/v1/factories/blue")).status == 200

    new = await hookstate.tenant("blue", "labs")

    assert (await old.get("/v1/installations")).status == 401
    assert "acme" not in json.dumps(await new.events())
    assert len(await hookstate.every("/v1/factories/blue/keys")) == 1
    assert (await hookstate.request("DELETE", "/v1/factories/default")).status == 400


@pytest.mark.parametrize("reconciling", [True, False])
async def test_an_enterprise_is_not_an_account(start, github, reconciling):
    hookstate = await start(reconciling=reconciling)
    blue = await hookstate.tenant("blue", "acme")
    stranger = github.install("stranger")
    stranger.add_repository("secret")
    enterprise = github.install_on_enterprise("acme", id=stranger.account_id)
    web = github.install("acme").add_repository("web")
    await github.deliver()
    green = await hookstate.tenant("green", "stranger")

    await eventually(lambda: blue.events(type="repository.added"))
    assert await ids(blue) == [web.id]
    assert enterprise.id not in {event["installationId"] for event in await green.events()}
    assert [each["id"] for each in await green.every("/v1/installations")] == [stranger.id]


async def test_what_is_signed_but_not_ours_is_recorded_and_not_applied(hookstate, github, repo):
    cursor = await hookstate.cursor()
    with github.quietly():
        repo.protect()
    repo.open_pull()
    opened = github.forget()[-1].payload
    with github.quietly():
        repo.pulls[1].close()
    about_repository = {key: opened[key] for key in ("repository", "installation", "sender")}
    review = {"action": "submitted", "review": {"id": 1}, "pull_request": opened["pull_request"]}
    another_app = {"X-GitHub-Hook-Installation-Target-ID": str(github.app_id + 1)}
    held = github.hold()

    answers = [
        await hookstate.send("pull_request", opened, "another-app", another_app),
        await hookstate.send("pull_request", about_repository | review),
        await hookstate.send("repository", about_repository | {"action": "deleted", "label": {}}),
        await hookstate.send("branch_protection_rule", about_repository | {"action": "deleted"}),
    ]
    await hookstate.cli("deliveries", "replay", "another-app")

    assert [answer.status for answer in answers] == [202] * 4
    assert (
        await hookstate.events(cursor=cursor, type="pull_request.opened,repository.removed") == []
    )
    listed = json.loads((await hookstate.cli("deliveries", "list", "--json")).out)["data"]
    assert [each["status"] for each in listed] == ["failed"] * 3 + ["ignored"]
    assert f"App {github.app_id + 1}" in listed[-1]["error"]
    held.clear()
    held.release()


@pytest.mark.parametrize("is_lost", [False, True], ids=["delivered", "from-the-log"])
async def test_another_apps_delivery_does_not_use_up_the_id_of_ours(
    hookstate, github, repo, is_lost
):
    repo.open_pull()
    ours = github.outbox[-1]
    another_app = {"X-GitHub-Hook-Installation-Target-ID": str(github.app_id + 1)}
    assert (await hookstate.send(ours.event, ours.body, ours.guid, another_app)).status == 202

    if is_lost:
        github.lose(ours)
        await hookstate.reconcile("deliveries")
    else:
        assert await github.deliver(ours) == [202]

    [opened] = await hookstate.events(type="pull_request.opened")
    assert opened["deliveryId"] == ours.guid
    assert await github.deliver(ours) == [200]


async def test_another_app_is_told_by_the_body_too_and_before_ours_has_been_read(tmp_path, github):
    github.install("acme")
    [created] = (each.payload for each in github.forget())
    created["installation"]["app_id"] += 1
    no_header = {"X-GitHub-Hook-Installation-Target-Type": ""}
    github.fail(faults.status(500), times=math.inf)

    async with serving(tmp_path, github) as hookstate:
        answer = await hookstate.send("installation", created, headers=no_header)
        assert (answer.status, await hookstate.every("/v1/installations")) == (202, [])


async def test_each_unbound_link_is_named(hookstate):
    await hookstate.put("/v1/factories/blue", {})
    linked, listed = [
        await hookstate.cli("factories", *words)
        for words in (["link", "blue", "acme", "acmee", "acme/wbe"], ["list"])
    ]
    doctor = await hookstate.cli("doctor")

    assert (await factory(hookstate))["unboundLinks"] == ["acme/wbe", "acmee"]
    for said in (linked.err, listed.err, doctor.out):
        assert "acmee" in said
        assert "acme/wbe" in said
