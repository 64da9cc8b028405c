"""Whether the default branch requires a pull request, and the rest of the access report."""

import pytest

from fixtures.github import BUILD_PERMISSIONS, faults

ADMINISTRATION = BUILD_PERMISSIONS | {"administration": "read"}
RULES = "/repos/{owner}/{repo}/rules/branches/{branch}"
ENVIRONMENTS = "/repos/{owner}/{repo}/environments"
BRANCH = "/repos/{owner}/{repo}/branches/{branch}"
RULESET = "/repos/{owner}/{repo}/rulesets/{ruleset_id}"


def calls(github, route):
    return [request for request in github.requests if request.route == route]


async def protection(hookstate, repo):
    return (await hookstate.access(repo))["protection"]


async def codes(hookstate, repo):
    return [finding["code"] for finding in (await hookstate.access(repo))["findings"]]


async def verdict(hookstate, repo):
    found = await protection(hookstate, repo)
    return found["pullRequest"], found["reason"], found["requiredApprovals"]


async def ruleset_events(hookstate):
    events = await hookstate.events()
    return [(e["type"], e["source"]) for e in events if e["type"].startswith("ruleset.")]


def every_kind_of_repository(github):
    """Each is named for its situation. Returns the verdict that each should get."""
    plain, admin = github.install("acme"), github.install("admin", ADMINISTRATION)
    organization = github.install("labs")
    organization.add_ruleset(approvals=3)
    expected = {}

    def add(installation, name, *verdict, **fields):
        repo = installation.add_repository(name, **fields)
        expected[repo] = (*verdict, None)[:3]
        return repo

    add(plain, "ruleset", "required", "ruleset", 2).add_ruleset(approvals=2)
    add(plain, "no-approvals", "required", "ruleset", 0).add_ruleset(approvals=0)
    add(organization, "inherited", "required", "ruleset", 3).add_ruleset(approvals=1)
    both = add(plain, "both", "required", "ruleset", 4)
    both.add_ruleset()
    both.protect(approvals=4)
    add(plain, "classic", "required", "classic", 2).protect(approvals=2)
    add(admin, "classic-no-approvals", "required", "classic", 0).protect(approvals=0)
    add(admin, "classic-exempt", "required", "classic", 1).protect(exempt=True)
    add(admin, "classic-other-kind", "not_required", "no_rule").protect(approvals=None)
    add(plain, "classic-unclear", "unknown", "classic_unreadable").protect(approvals=None)
    add(plain, "classic-hidden", "unknown", "classic_unreadable").protect(exempt=True)
    add(plain, "bare", "not_required", "no_rule")
    add(plain, "naming", "not_required", "no_rule").add_ruleset(rule="branch_name_pattern")
    add(plain, "evaluating", "not_required", "no_rule").add_ruleset(enforcement="evaluate")
    add(plain, "disabled", "not_required", "no_rule").add_ruleset(enforcement="disabled")
    add(plain, "free", "not_required", "plan_unavailable", private=True, free_plan=True)
    add(plain, "empty", "unknown", "empty_repository", empty=True)
    return expected


@pytest.mark.parametrize(
    ("refused", "missing"),
    [
        pytest.param([], [], id="graphql"),
        pytest.param(["Ref.rules", "Repository.rulesets"], [], id="rules-refused"),
        pytest.param(
            ["Ref.branchProtectionRule", "Repository.environments"], [], id="classic-refused"
        ),
        pytest.param([], ["Ref.rules"], id="older-enterprise-server"),
    ],
)
async def test_every_verdict_is_reached_and_holds_through_later_sweeps(
    start, github, refused, missing
):
    github.refused_fields.update(refused)
    github.missing_fields.update(missing)
    with github.quietly():
        expected = every_kind_of_repository(github)
    hookstate = await start()
    assert {repo: await verdict(hookstate, repo) for repo in expected} == expected

    cursor = await hookstate.cursor()
    assert (await hookstate.reconcile("protection"))["errors"] == []
    assert await hookstate.events(cursor=cursor) == []


async def test_rest_tells_what_graphql_leaves_null(hookstate, github, repo):
    ruleset = repo.add_ruleset()
    nullable = [
        "Repository.defaultBranchRef",
        "RepositoryRuleConnection.nodes",
        "RepositoryRule.parameters",
        "RepositoryRuleset.databaseId",
    ]
    for approvals, nulled in enumerate(nullable, start=2):
        github.refused_fields = {nulled}
        ruleset.edit(approvals=approvals)
        await hookstate.reconcile("protection")
        assert await verdict(hookstate, repo) == ("required", "ruleset", approvals), nulled
        assert await codes(hookstate, repo) == [], nulled


async def test_until_a_read_succeeds_it_is_not_checked(start, github, repo):
    github.fail(faults.status(422), when=lambda call: "query Protection" in call.query, times=99)
    hookstate = await start()
    report = await hookstate.access(repo)
    assert (report["status"], report["protection"]["reason"]) == ("warn", "not_checked")
    assert "422" in report["protection"]["lastError"]


async def test_absence_is_confirmed_through_rest_with_one_call(start, github, repo):
    ruleset = repo.add_ruleset()
    hookstate = await start()
    assert calls(github, BRANCH) == []

    ruleset.delete()
    await hookstate.reconcile("protection")

    assert await verdict(hookstate, repo) == ("not_required", "no_rule", None)
    assert (len(calls(github, BRANCH)), calls(github, RULES)) == (1, [])


async def test_absence_that_cannot_be_confirmed_is_not_claimed(start, github, repo):
    ruleset = repo.add_ruleset()
    hookstate = await start()
    ruleset.delete()
    github.fail(faults.status(403, "Resource not accessible by integration"), BRANCH, times=99)

    assert (await hookstate.reconcile("protection"))["status"] == "failed"

    found = await protection(hookstate, repo)
    assert found["pullRequest"] == "required"
    assert "not accessible" in found["lastError"]
    assert await codes(hookstate, repo) == ["protection_outdated", "read_failed"]


async def test_going_public_lifts_the_limit_of_the_plan(start, github, repo):
    repo.private = repo.free_plan = True
    hookstate = await start()
    repo.private = False
    await hookstate.reconcile("protection")
    assert await verdict(hookstate, repo) == ("not_required", "no_rule", None)


async def test_a_sweep_reads_many_repositories_a_query_and_a_bad_one_fails_alone(start, github):
    with github.quietly():
        installation = github.install("acme", {"metadata": "read"})
        repos = [installation.add_repository(f"r{n}", empty=True) for n in range(40)]
    hookstate = await start()
    repos[3].broken = True
    repos[4].add_ruleset(name="far too long " * 99)
    github.requests.clear()

    run = await hookstate.reconcile("protection")

    assert {error["repository"] for error in run["errors"]} == {"acme/r3", "acme/r4"}
    sizes = [len(request.variables["ids"]) for request in calls(github, "/graphql")]
    assert sorted(sizes[:2]) == [3, 37]


@pytest.mark.parametrize("first", ["webhook", "reconcile"])
@pytest.mark.parametrize("owner", ["repository", "organization"])
async def test_a_ruleset_change_seen_both_ways_is_recorded_once(start, github, owner, first):
    with github.quietly():
        installation = github.install("acme", ADMINISTRATION)
        repo = installation.add_repository("web")
        installation.add_repository("api")
    hookstate = await start()

    async def hear_both_ways():
        if first == "reconcile":
            await hookstate.reconcile("protection")
        await github.deliver()
        await hookstate.reconcile("protection")
        return await verdict(hookstate, repo)

    ruleset = (repo if owner == "repository" else installation).add_ruleset()
    assert await hear_both_ways() == ("required", "ruleset", 1)
    ruleset.edit(approvals=2)
    assert await hear_both_ways() == ("required", "ruleset", 2)
    ruleset.delete()
    assert await hear_both_ways() == ("not_required", "no_rule", None)

    changes = ["ruleset.created", "ruleset.edited", "ruleset.deleted"]
    expected = [(change, first) for change in changes]
    if (owner, first) == ("organization", "reconcile"):
        # A sweep sees only that it reaches no repository. The delivery tells why.
        expected[2:] = [("ruleset.withdrawn", "reconcile"), ("ruleset.deleted", "webhook")]
    assert await ruleset_events(hookstate) == expected


async def test_webhooks_alone_bring_a_new_verdict(start, github):
    with github.quietly():
        repo = github.install("acme", ADMINISTRATION).add_repository("web")
    hookstate = await start()

    for change, expected in [
        (repo.protect, ("required", "classic", 1)),
        (lambda: repo.set_default_branch("next"), ("not_required", "no_rule", None)),
        (repo.installation.add_ruleset, ("required", "ruleset", 1)),
    ]:
        change()
        await github.deliver()
        await hookstate.idle(horizon=0)
        assert await verdict(hookstate, repo) == expected


async def test_whether_the_app_can_bypass(start, github, repo):
    ruleset = repo.add_ruleset(bypass="always")
    hookstate = await start()
    report = await hookstate.access(repo)
    assert (report["status"], report["protection"]["appCanBypass"]) == ("warn", True)

    for bypass, status, expected in [("never", "pass", False), (None, "warn", None)]:
        ruleset.edit(bypass=bypass)
        await hookstate.reconcile("protection")
        report = await hookstate.access(repo)
        assert report["status"] == status
        assert report["protection"]["appCanBypass"] is expected


async def test_environments_are_reread_only_when_asked_for_by_name(start, github, repo):
    repo.protect()
    repo.add_environment("preview")
    repo.add_environment("eu/any #1", ["main", "*"])
    repo.add_environment("release", ["release/*"])
    repo.add_environment("production", "protected")
    hookstate = await start()
    report = await hookstate.access(repo)
    assert report["protection"]["openEnvironments"] == ["eu/any #1", "preview"]
    assert report["status"] == "pass"

    repo.add_environment("preview", "protected")
    github.requests.clear()
    await hookstate.reconcile("protection")
    assert calls(github, ENVIRONMENTS) == []

    await hookstate.reconcile("protection", repository="acme/web")
    assert (await protection(hookstate, repo))["openEnvironments"] == ["eu/any #1"]


async def test_environments_are_read_as_soon_as_that_is_permitted(start, github, repo):
    repo.add_environment("preview")
    del repo.installation.permissions["actions"]
    hookstate = await start()
    assert (await protection(hookstate, repo))["openEnvironments"] is None

    repo.installation.accept()
    await github.deliver()
    await hookstate.idle(horizon=0)
    assert (await protection(hookstate, repo))["openEnvironments"] == ["preview"]


async def test_odd_branch_names_reach_github_whole(start, github):
    names = ["release/2.x", "a#b", "100%", "a%2Fb", "c++&d=e", "größe", "{x}", "x/protection"]
    with github.quietly():
        installation = github.install("acme", ADMINISTRATION)
        repos = [
            installation.add_repository(f"r{n}", default_branch=b) for n, b in enumerate(names)
        ]
        for repo in repos:
            repo.protect(approvals=None)
    hookstate = await start()

    for repo in repos:
        found = await protection(hookstate, repo)
        assert (found["reason"], found["lastError"]) == ("no_rule", None), repo.default_branch
    assert "/repos/acme/r0/rules/branches/release%2F2.x" in {r.path for r in github.requests}
