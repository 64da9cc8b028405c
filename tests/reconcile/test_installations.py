"""Installations and their repositories, as reads of GitHub find them."""

import math

import pytest

from fixtures import bodies
from fixtures.github import faults
from store import deliveries
from tests.support.harness import eventually, serving

LISTING = "/installation/repositories"


async def statuses(hookstate):
    return {each["account"]: each["status"] for each in await hookstate.every("/v1/installations")}


async def held(hookstate):
    """From each covered repository's name to its installation."""
    reports = await hookstate.every("/v1/repositories/access")
    return {r["repository"]: r["installation"]["id"] for r in reports if r["status"] != "fail"}


async def test_everything_is_discovered_with_no_webhook(start, github):
    with github.quietly():
        acme = github.install("acme", {"metadata": "read"})
        for n in range(101):
            acme.add_repository(f"r{n}", empty=True)
            github.install(f"empty-{n}")
        last = github.install("someone", kind="User")
        last.add_repository("dotfiles")

    hookstate = await start()

    assert len(await statuses(hookstate)) == 103
    expected = {f"acme/r{n}": acme.id for n in range(101)} | {"someone/dotfiles": last.id}
    assert await held(hookstate) == expected
    assert (await hookstate.health())["status"] == "healthy"


@pytest.mark.parametrize("job", ["installations", "protection", "pulls"])
async def test_a_suspension_is_recorded_and_then_left_alone(start, github, repo, job):
    with github.quietly():
        github.install("labs").add_repository("api")
    hookstate = await start()
    repo.installation.suspend()

    await hookstate.reconcile(job)
    assert await statuses(hookstate) == {"acme": "suspended", "labs": "active"}

    github.requests.clear()
    for each in ("installations", "protection", "pulls"):
        assert (await hookstate.reconcile(each))["status"] == "succeeded"
    assert repo.installation.id not in {request.installation_id for request in github.requests}
    assert list(await held(hookstate)) == ["labs/api"]


async def test_what_happened_during_a_suspension_is_found_after_it(start, github, repo):
    github.unknown_reads = 0
    hookstate = await start(settle_seconds=0)
    repo.installation.suspend()
    repo.open_pull(conflicting=True)
    repo.installation.unsuspend()
    await github.deliver()
    assert len(await eventually(hookstate.triggers)) == 1


async def test_a_suspension_that_github_does_not_confirm_is_retried_with_backoff(
    hookstate, github, repo
):
    suspended = faults.status(403, "This installation has been suspended")
    failure = github.fail(suspended, LISTING, times=math.inf)

    assert (await hookstate.reconcile("installations"))["status"] == "failed"

    async def has_retried():
        return failure.hits > 1

    await eventually(has_retried)
    first, second = [request.at for request in github.requests if request.status == 403][:2]
    assert second - first > 0.5
    assert await statuses(hookstate) == {"acme": "active"}


@pytest.mark.parametrize("job", ["installations", "pulls"])
async def test_a_lost_uninstall_is_found(hookstate, github, repo, job):
    repo.installation.uninstall()
    assert (await hookstate.reconcile(job))["status"] == "succeeded"
    assert (await hookstate.event_types())[-2:] == ["installation.deleted", "repository.removed"]
    assert await held(hookstate) == {}


async def test_one_404_for_a_live_installation_is_undone_by_the_next_listing(
    conflict, github, repo
):
    hookstate, *_ = conflict
    github.fail(faults.status(404), "/app/installations/{installation_id}")
    await hookstate.reconcile("installations", installationId=repo.installation.id)
    assert await statuses(hookstate) == {"acme": "deleted"}

    await hookstate.reconcile("installations")

    assert await held(hookstate) == {"acme/web": repo.installation.id}
    assert len(await eventually(hookstate.triggers)) == 1


async def test_an_announced_deletion_outlasts_a_lagging_listing(hookstate, github, repo):
    installation = repo.installation
    stale = [bodies.installation(installation)]
    installation.uninstall()
    await github.deliver()
    github.fail(lambda *_: faults.Answer(stale), "/app/installations")
    await hookstate.reconcile("installations")
    assert await statuses(hookstate) == {"acme": "deleted"}


@pytest.mark.parametrize("job", [None, "installations", "protection", "pulls"])
async def test_archiving_is_found(conflict, github, repo, job):
    hookstate, *_ = conflict
    cursor = await hookstate.cursor()

    repo.archive()
    await (hookstate.reconcile(job) if job else github.deliver())
    archived, ended = await hookstate.events(cursor=cursor)
    assert (archived["type"], archived["data"]["archived"]) == ("repository.archived", True)
    assert ended["data"]["endReason"] == "access_lost"

    github.forget()
    repo.unarchive()
    await (hookstate.reconcile("installations") if job else github.deliver())
    assert len(await eventually(hookstate.triggers)) == 1
    assert "repository.unarchived" in await hookstate.event_types(cursor=cursor)


async def test_a_null_account_or_owner_changes_nothing(hookstate, github, repo):
    cursor = await hookstate.cursor()
    listing = [bodies.installation(repo.installation) | {"account": None}]
    github.fail(lambda *_: faults.Answer(listing), "/app/installations")
    assert (await hookstate.reconcile("installations"))["status"] == "succeeded"
    repo.push()
    [push] = [each.payload for each in github.forget()]
    push["repository"]["owner"] = push["sender"] = None
    await hookstate.send("push", push)

    assert await hookstate.store.read(deliveries.latest, None, failed=True) == []
    assert await hookstate.events(cursor=cursor) == []


async def test_githubs_reason_for_hiding_the_bot_reaches_the_caller(start, github, repo):
    refusal = faults.status(403, "Blocked by the IP allow list")
    github.fail(refusal, "/users/{username}", times=math.inf)
    answer = await (await start()).get("/v1/app")
    assert answer.refusal == (502, "github_request_failed")
    assert "IP allow list" in answer.error["message"]


@pytest.mark.parametrize("private", [True, False], ids=["private", "public"])
async def test_lost_news_of_repositories_is_found(start, github, private):
    with github.quietly():
        acme, labs = github.install("acme"), github.install("labs")
        names = ("removed", "deleted", "renamed", "transferred", "replaced")
        repos = {name: acme.add_repository(name, private=private) for name in names}
    hookstate = await start()

    repos["removed"].remove()
    repos["deleted"].delete()
    repos["renamed"].rename("new-name")
    repos["transferred"].transfer(labs, "arrived")
    repos["replaced"].delete()
    namesake = acme.add_repository("replaced", private=private)

    expected = {"acme/new-name": acme.id, "labs/arrived": labs.id, "acme/replaced": acme.id}
    await hookstate.reconcile("installations")
    assert await held(hookstate) == expected
    for repo in (repos["renamed"], repos["transferred"], namesake):
        assert (await hookstate.access(repo))["repositoryId"] == repo.id


async def test_a_lost_account_rename_is_found(hookstate, repo):
    repo.installation.rename_account("apex")
    await hookstate.reconcile("installations")
    assert await held(hookstate) == {"apex/web": repo.installation.id}


async def test_absence_from_a_listing_removes_nothing(hookstate, github, repo):
    cursor = await hookstate.cursor()
    for route, nothing in [("/app/installations", []), (LISTING, {"repositories": []})]:
        failure = github.fail(lambda *_, body=nothing: faults.Answer(body), route)
        assert (await hookstate.reconcile("installations"))["status"] == "succeeded"
        assert failure.hits == 1
    assert await hookstate.events(cursor=cursor) == []


async def test_a_token_older_than_a_repository_does_not_remove_it(start, github, repo):
    github.freeze_token_repositories = True
    hookstate = await start()
    repo.installation.add_repository("secret", private=True)
    await github.deliver()
    await hookstate.idle(horizon=0)

    assert (await hookstate.reconcile("protection"))["errors"] == []
    assert "repository.removed" not in await hookstate.event_types()


@pytest.mark.parametrize("is_heard", [True, False], ids=["by-webhook", "by-sweep"])
async def test_an_acceptance_brings_a_new_token(start, github, repo, is_heard):
    repo.protect(approvals=0)
    hookstate = await start()
    assert (await hookstate.access(repo))["protection"]["reason"] == "classic_unreadable"

    repo.installation.accept(repo.installation.permissions | {"administration": "read"})
    if is_heard:
        await github.deliver()
    else:
        assert (await hookstate.post("/v1/reconcile-runs", {"job": "installations"})).status == 202
    await hookstate.idle(horizon=0)

    assert (await hookstate.access(repo))["protection"]["reason"] == "classic"
    assert "administration" in github.tokens[-1].permissions


@pytest.mark.parametrize("mistake", ["another App's key", "a wrong address"])
async def test_wrong_credentials_change_nothing(tmp_path, github, repo, database_url, mistake):
    async with serving(tmp_path, github, database_url=database_url) as hookstate:
        await hookstate.swept()
        cursor, before = await hookstate.cursor(), await held(hookstate)
    if mistake == "a wrong address":
        github.fail(faults.status(404), times=math.inf)
    else:
        # The other App is installed on the same repository, and has a delivery log of its own.
        github.app_id += 1
        with github.quietly():
            repo.installation.uninstall()
        github.install("acme")
        repo.restore()
        github.lose()

    async with serving(tmp_path, github, database_url=database_url) as hookstate:
        for job, scope in [
            ("installations", {}),
            ("installations", {"repository": "acme/web"}),
            ("deliveries", {}),
            ("pulls", {}),
        ]:
            run = await hookstate.reconcile(job, **scope)
            assert (run["status"], run["counts"]["done"]) == ("failed", 0)
        assert await held(hookstate) == before
        assert await hookstate.events(cursor=cursor) == []


async def test_the_private_key_can_be_rotated(tmp_path, github, repo, database_url):
    async with serving(tmp_path, github, database_url=database_url) as hookstate:
        await hookstate.swept()
        old_key = github.private_key
        github.rotate_key()
        assert (await hookstate.reconcile("installations"))["status"] == "succeeded"

        github.revoke_key(old_key)
        [error] = (await hookstate.reconcile("installations"))["errors"]
        assert "401" in error["message"]
        assert await statuses(hookstate) == {"acme": "active"}
        assert (await hookstate.health())["status"] == "degraded"

    async with serving(tmp_path, github, database_url=database_url) as hookstate:
        assert (await hookstate.reconcile("installations"))["status"] == "succeeded"
        assert (await hookstate.health())["status"] == "healthy"


async def test_another_apps_key_deletes_nothing_in_a_store_that_only_webhooks_filled(start, github):
    installation = github.install("acme")
    [created] = github.forget()
    payload = created.payload
    payload["installation"] |= {"id": installation.id + 1000, "app_id": github.app_id + 1}
    await (await start(reconciling=False)).send("installation", payload)
    hookstate = await start()
    await hookstate.idle()

    stored = (await hookstate.get(f"/v1/installations/{installation.id + 1000}")).data
    assert stored["status"] == "active"
    assert f"came from App {github.app_id + 1}" in stored["lastError"]
