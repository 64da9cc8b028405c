"""A report passes only when every part of it has been read for the rules as they now are."""

import asyncio
import math

import pytest

from fixtures.github import faults
from reconcile.jobs.protection.compare import comparisons
from store.queries import repositories
from store.tables.installations import Installation
from store.vocabulary import DAY, HOUR, Priority
from tests.reconcile.test_protection import (
    ADMINISTRATION,
    BRANCH,
    ENVIRONMENTS,
    RULES,
    RULESET,
    calls,
    codes,
    protection,
    verdict,
)
from tests.support.harness import eventually

NOT_ACCESSIBLE = faults.status(403, "Resource not accessible by integration")


@pytest.fixture
def wait(github):
    """Moves GitHub's clock and the service's. What is set up first is dated an hour ago."""
    real, waited = github.machine_time, []
    github.machine_time = lambda: real() + sum(waited)
    github.advance(-HOUR)
    github.token_lifetime = 9 * DAY
    # The App's own token is dated by the machine's clock.
    github.server_time = real
    return waited.append


def use_rest_quota(installation, share):
    quota = installation.quota["core"]
    quota.used = int(quota.limit * share)


async def bypass(hookstate, repo):
    report = await hookstate.access(repo)
    return report["status"], report["protection"]["appCanBypass"]


async def finding(hookstate, repo, code):
    async def found():
        return [f for f in (await hookstate.access(repo))["findings"] if f["code"] == code]

    return (await eventually(found))[0]


async def test_bypasses_are_followed_with_a_quarter_of_the_quota_used(start, github, repo):
    own = repo.add_ruleset()
    use_rest_quota(repo.installation, 0.3)
    hookstate = await start()
    assert await bypass(hookstate, repo) == ("pass", False)

    async def after(change):
        assert (await hookstate.reconcile("protection"))["status"] == "succeeded"
        return await bypass(hookstate, repo)

    assert await after(own.edit(bypass="always")) == ("warn", True)
    assert await after(shared := repo.installation.add_ruleset()) == ("pass", False)
    assert await after(shared.edit(enforcement="disabled")) == ("warn", True)


async def test_without_quota_a_report_says_what_is_unread_and_when(start, github, repo):
    warned, new = (repo.installation.add_repository(name) for name in ("warned", "new"))
    rulesets = repo.add_ruleset(), warned.add_ruleset(bypass="always")
    new.protect()
    use_rest_quota(repo.installation, 0.3)
    hookstate = await start()
    use_rest_quota(repo.installation, 0.6)
    # This read is urgent enough to go ahead, and tells hookstate what is left of the quota.
    await hookstate.reconcile("protection", repository=new.full_name)
    for each in rulesets:
        each.edit(approvals=2)
    new.add_environment("preview")

    run = (await hookstate.post("/v1/reconcile-runs", {"job": "protection"})).data

    assert "is due by" in (await finding(hookstate, repo, "bypass_not_checked"))["message"]
    assert await bypass(hookstate, repo) == ("warn", None)
    assert await verdict(hookstate, repo) == ("required", "ruleset", 2)
    assert await bypass(hookstate, warned) == ("warn", True)
    assert await codes(hookstate, new) == ["environments_not_checked"]
    run = (await hookstate.get(f"/v1/reconcile-runs/{run['id']}")).data
    assert run["finishedAt"] is None


async def test_a_delivery_ends_the_pass_before_its_read_is_in(start, github):
    with github.quietly():
        installation = github.install("acme", ADMINISTRATION)
        own, shared, classic, apart = map(installation.add_repository, ["a", "b", "c", "d"])
        rulesets = own.add_ruleset(), installation.add_ruleset(only=[shared])
        classic.protect()
        apart.add_ruleset()
    hookstate = await start()
    outage = github.fail(faults.status(422), "/graphql", times=math.inf)
    for each in rulesets:
        each.edit(bypass="always")
    classic.protect(exempt=True)

    await github.deliver()

    for each in own, shared, classic:
        assert "protection_outdated" in await codes(hookstate, each), each
    assert (await hookstate.access(apart))["status"] == "pass"
    outage.clear()
    await hookstate.idle(horizon=0)
    await hookstate.reconcile("protection")
    for each in own, shared, classic:
        assert await codes(hookstate, each) == ["app_can_bypass"], each


async def test_so_does_other_news_that_bears_on_the_rules(start, github):
    with github.quietly():
        acme, labs = github.install("acme"), github.install("labs")
        renamed, empty = acme.add_repository("web"), acme.add_repository("new", empty=True)
        by_name = acme.add_ruleset(only=[renamed])
        deployed = labs.add_repository("api")
        deployed.protect()
        del labs.permissions["actions"]
    hookstate = await start()
    github.fail(faults.status(422), "/graphql", times=math.inf)

    renamed.rename("site")
    by_name.only = []
    empty.push()
    labs.accept()
    await github.deliver()

    for each in renamed, empty, deployed:
        assert "protection_outdated" in await codes(hookstate, each), each


async def test_a_transfer_that_another_job_notices_ends_the_pass(start, github, repo):
    repo.protect()
    repo.open_pull()
    hookstate = await start()
    github.fail(faults.status(422), "/repos/{owner}/{repo}/installation", times=math.inf)
    with github.quietly():
        repo.transfer(github.install("labs"))

    await hookstate.reconcile("pulls")

    report = (await hookstate.get("/v1/repositories/acme/web/access")).data
    assert [each["code"] for each in report["findings"]] == ["protection_outdated"]


async def test_a_verdict_is_stored_only_for_the_branch_that_it_is_about(start, github, repo):
    github.refused_fields.add("Repository.defaultBranchRef")
    repo.protect()
    repo.add_ruleset()
    hookstate = await start()
    gate = github.hold(RULES)
    await hookstate.post("/v1/reconcile-runs", {"job": "protection"})
    await gate.reached()
    repo.set_default_branch("next")
    await github.deliver()
    next_read = github.hold("/graphql")

    gate.release()

    await next_read.reached()
    assert await verdict(hookstate, repo) == ("unknown", "not_checked", None)
    next_read.release()


async def test_a_bypass_that_leaves_the_rulesets_time_alone_is_found(start, github, repo, wait):
    ruleset = repo.add_ruleset()
    hookstate = await start()
    ruleset.bypass = "always"
    await hookstate.reconcile("protection")
    assert await bypass(hookstate, repo) == ("warn", True)


async def test_a_read_that_a_delivery_overtook_does_not_pass(start, github):
    with github.quietly():
        repo = github.install("acme", ADMINISTRATION).add_repository("web")
        ruleset = repo.installation.add_ruleset()
    hookstate = await start()
    gate = github.hold(RULESET)
    run = (
        await hookstate.post("/v1/reconcile-runs", {"job": "protection", "repository": "acme/web"})
    ).data
    await gate.reached()
    ruleset.edit(bypass="always")
    await github.deliver()
    next_read = github.hold("/graphql")

    gate.release()

    await next_read.reached()
    assert (await hookstate.get(f"/v1/reconcile-runs/{run['id']}")).data["finishedAt"]
    assert await bypass(hookstate, repo) == ("warn", None)
    next_read.release()
    await hookstate.idle(horizon=0)
    assert await bypass(hookstate, repo) == ("warn", True)


@pytest.mark.parametrize("announced", [True, False], ids=["announced", "found-by-a-sweep"])
async def test_a_transfer_takes_no_protection_along(start, github, repo, announced):
    with github.quietly():
        labs = github.install("labs")
        repo.installation.add_ruleset("acme's rules")
        labs.add_ruleset("labs' rules", rule="deletion")
    hookstate = await start()
    old, new = await hookstate.tenant("old", "acme"), await hookstate.tenant("new", "labs")

    repo.transfer(labs)
    if announced:
        outage = github.fail(faults.status(422), "/graphql", times=math.inf)
        await github.deliver()
        assert await verdict(new, repo) == ("unknown", "not_checked", None)
        outage.clear()
    else:
        await hookstate.reconcile("protection")
    await hookstate.idle(horizon=0)
    await hookstate.reconcile("protection")

    assert await verdict(new, repo) == ("not_required", "no_rule", None)
    for tenant, foreign in (old, "labs' rules"), (new, "acme's rules"):
        assert foreign not in str([await tenant.events(), await tenant.every("/v1/rulesets")])
    assert len(await old.events(type="ruleset.withdrawn")) == 1


@pytest.mark.parametrize("refused", [set(), {"Ref.branchProtectionRule"}], ids=["graphql", "rest"])
async def test_classic_protection_that_exempts_the_app(start, github, refused):
    github.refused_fields |= refused
    with github.quietly():
        admin, plain = github.install("admin", ADMINISTRATION), github.install("plain")
        listed, bound, later = map(admin.add_repository, ["listed", "bound", "later"])
        hidden, backed = plain.add_repository("hidden"), plain.add_repository("backed")
        listed.protect(exempt=True)
        bound.protect(approvals=0)
        backed.protect()
        backed.add_ruleset(bypass="always")
    hookstate = await start()
    assert await bypass(hookstate, listed) == ("warn", True)
    assert await bypass(hookstate, bound) == await bypass(hookstate, backed) == ("pass", False)

    with github.quietly():
        later.protect(exempt=True)
        hidden.protect(exempt=True)
    await hookstate.reconcile("protection")

    assert await codes(hookstate, later) == ["app_can_bypass"]
    assert await codes(hookstate, hidden) == ["classic_unreadable", "app_can_bypass"]


async def test_with_administration_only_the_list_of_allowances_is_believed(start, github):
    github.missing_fields.add("Ref.rules")
    with github.quietly():
        repo = github.install("acme", ADMINISTRATION).add_repository("web")
        repo.protect(exempt=True)
        repo.classic["main"].hidden_if_exempt = False
    assert await bypass(await start(), repo) == ("warn", True)


async def test_environments_for_protected_branches_need_one_to_be_protected(start, github):
    with github.quietly():
        installation = github.install("acme")
        repos = {n: installation.add_repository(n) for n in ("none", "ruleset", "main", "release")}
        for repo in repos.values():
            repo.add_environment("production", "protected")
        repos["ruleset"].add_ruleset()
        repos["main"].protect()
        repos["release"].push("release")
        repos["release"].protect(branch="release")
    hookstate = await start()

    async def open_in():
        return [n for n, r in repos.items() if (await protection(hookstate, r))["openEnvironments"]]

    assert await open_in() == ["none", "ruleset"]
    repos["main"].unprotect()
    await hookstate.reconcile("protection")
    assert await open_in() == ["none", "ruleset", "main"]


async def test_a_failed_read_of_environments_is_cleared_by_a_good_one(start, github, repo):
    repo.protect()
    hookstate = await start()
    repo.add_environment("preview")
    outage = github.fail(faults.status(200), ENVIRONMENTS, times=math.inf)
    assert (await hookstate.reconcile("protection"))["status"] == "failed"
    assert await codes(hookstate, repo) == ["environments_not_checked", "read_failed"]

    outage.clear()
    await hookstate.reconcile("protection")

    assert await codes(hookstate, repo) == ["open_environments"]
    assert (await protection(hookstate, repo))["lastError"] is None


@pytest.mark.parametrize("fault", [NOT_ACCESSIBLE, faults.status(404)], ids=["403", "404"])
async def test_a_refused_read_of_environments_is_repeated_daily(start, github, repo, wait, fault):
    repo.protect()
    repo.add_environment("preview")
    refusal = github.fail(fault, ENVIRONMENTS, times=math.inf)
    hookstate = await start()
    refusal.clear()

    await hookstate.reconcile("protection")
    assert len(calls(github, ENVIRONMENTS)) == 1
    assert await codes(hookstate, repo) == ["environments_not_checked", "read_failed"]

    wait(DAY + 1)
    await hookstate.reconcile("protection")
    assert await codes(hookstate, repo) == ["open_environments"]


async def test_a_large_installation_rereads_what_sweeps_cannot_see_only_in_time(
    start, github, wait
):
    with github.quietly():
        installation = github.install("acme")
        repos = [installation.add_repository(f"r{n}", private=True) for n in range(100)]
        shared = installation.add_ruleset(only=repos[1:])
    hookstate = await start()
    # Once for each batch at most, and not for each repository.
    assert len(calls(github, RULESET)) <= 3
    assert (len(calls(github, BRANCH)), calls(github, ENVIRONMENTS)) == (1, [])

    repos[0].protect(exempt=True)
    shared.bypass = "always"  # with no new time of edit
    github.requests.clear()
    await hookstate.reconcile("protection")
    assert {each.route for each in github.requests} == {"/graphql"}
    assert await codes(hookstate, repos[0]) == ["pull_request_not_required"]

    wait(DAY + 1)
    await hookstate.reconcile("protection")
    await hookstate.idle(horizon=0)
    warned = await hookstate.every("/v1/repositories/access", finding="app_can_bypass")
    assert len(warned) == 100


async def test_doctor_is_told_where_graphql_and_rest_disagree(start, github, repo):
    ruleset = repo.add_ruleset()
    repo.installation.add_repository("classic").protect()
    repo.installation.add_repository("bare").add_environment("preview")
    hookstate = await start()
    installation = await hookstate.store.read(lambda db: db.one(Installation, repo.installation.id))
    held = [
        await hookstate.store.read(repositories.named, r.full_name)
        for r in repo.installation.repositories.values()
    ]
    client = hookstate.service.github.installation(installation.id, None, Priority.REQUESTED)

    async def disagreements():
        compared = await comparisons(client, installation, held)
        return [each for each in compared if each.graphql != each.rest]

    assert await disagreements() == []

    gate = github.hold("/graphql")
    comparing = asyncio.create_task(disagreements())
    await gate.reached()
    ruleset.edit(approvals=2)
    gate.release()
    [found] = await comparing
    assert (found.repository, found.graphql[-2], found.rest[-2]) == ("acme/web", "1", "2")
