"""Access reports, `?require=`, and the App's own description."""

import math
from collections import Counter

from fixtures.github import BUILD_PERMISSIONS, faults
from hookstate.reports.access import count_reports, read_reports

READ_ONLY = BUILD_PERMISSIONS | {"pull_requests": "read"}


def codes(report):
    return [finding["code"] for finding in report["findings"]]


async def require(gateway, repo, permissions):
    return await gateway.get(f"/v1/repositories/{repo.full_name}/access", require=permissions)


async def test_a_permission_is_pending_until_an_owner_accepts_it(start, github):
    installation = github.install("acme", READ_ONLY)
    repo = installation.add_repository("web")
    repo.add_ruleset()
    hookstate = await start()

    report = await hookstate.access(repo)
    missing = {
        "name": "pull_requests",
        "required": "write",
        "granted": "read",
        "requestedByApp": True,
    }
    settings_url = report["installation"]["settingsUrl"]
    assert (report["status"], report["missingPermissions"]) == ("warn", [missing])
    assert codes(report) == ["permission_pending"]
    assert settings_url in report["findings"][0]["fix"]
    assert (await require(hookstate, repo, "Pull_Requests:read, contents:write")).status == 200
    refused = await require(hookstate, repo, "pull_requests:write,contents:read")
    assert refused.refusal == (409, "repository_permissions_pending")
    assert refused.error["missingPermissions"] == [missing]
    assert refused.error["settingsUrl"] == settings_url

    installation.accept()
    await github.deliver()
    assert (await require(hookstate, repo, "pull_requests:write")).data["status"] == "pass"


async def test_what_the_app_does_not_ask_for_is_for_its_manager_to_add(hookstate, github, repo):
    error = (await require(hookstate, repo, "workflows:write")).error
    assert error["missingPermissions"] == [
        {"name": "workflows", "required": "write", "granted": None, "requestedByApp": False}
    ]
    assert f"/settings/apps/{github.slug}/permissions" in error["findings"][0]["fix"]


async def test_no_token_can_be_had(start, github):
    with github.quietly():
        repos = [github.install(account).add_repository("web") for account in "abc"]
    hookstate = await start()
    repos[0].installation.suspend()
    repos[1].installation.uninstall()
    repos[2].remove()
    await github.deliver()

    expected = "installation_suspended", "not_installed", "not_installed"
    for repo, code in zip(repos, expected, strict=True):
        report = await hookstate.access(repo)
        assert (report["status"], codes(report)) == ("fail", [code]), repo
        assert (await require(hookstate, repo, "metadata:read")).refusal == (409, code), repo


async def test_permissions_never_read_are_not_taken_for_granted(start, github, repo):
    hookstate = await start(reconciling=False)
    repo.open_pull()
    await github.deliver()
    report = await hookstate.access(repo)
    assert codes(report) == ["installation_not_checked", "protection_not_checked"]
    assert await hookstate.every("/v1/repositories/access", status="warn") == [report]
    assert (await require(hookstate, repo, "contents:read")).status == 502


async def test_why_permissions_could_not_be_read_reaches_the_caller(hookstate, github):
    github.fail(faults.status(403, "Your IP address is not allowed"), times=math.inf)
    with github.quietly():
        repo = github.install("labs").add_repository("api")
    repo.open_pull()
    await github.deliver()
    await hookstate.idle(horizon=0)
    refused = await require(hookstate, repo, "contents:read")
    assert "Your IP address is not allowed" in refused.error["message"]


async def test_filters_and_counts_agree_with_the_reports(start, github):
    suspended = github.install("gone")
    for installation in (github.install("full"), github.install("part", READ_ONLY), suspended):
        installation.add_repository("ruled").add_ruleset()
        installation.add_repository("bypassed").add_ruleset(bypass="always")
        installation.add_repository("classic").protect(approvals=None)
        installation.add_repository("open")
        installation.add_repository("empty", empty=True)
        installation.add_repository("broken").broken = True
        installation.add_repository("a_b").archive()
    github.forget()
    hookstate = await start()
    suspended.suspend()
    await github.deliver()

    reports = await hookstate.every("/v1/repositories/access", limit=5)
    assert len(reports) == 21
    for status in ("pass", "warn", "fail"):
        expected = [report["repository"] for report in reports if report["status"] == status]
        filtered = await hookstate.every("/v1/repositories/access", status=status, limit=2)
        assert [report["repository"] for report in filtered] == expected != []
    found = Counter(code for report in reports for code in codes(report))
    for code in found:
        filtered = await hookstate.every("/v1/repositories/access", finding=code)
        expected = [report["repository"] for report in reports if code in codes(report)]
        assert [report["repository"] for report in filtered] == expected
    both = {"status": "pass,fail", "finding": "archived,installation_suspended"}
    assert len(await hookstate.every("/v1/repositories/access", **both)) == 2 + 7
    assert (await hookstate.get("/v1/repositories/access", finding="archive")).status == 400

    required = hookstate.service.settings.required_permissions
    counts = await hookstate.store.read(count_reports, "default", required)
    assert counts == (Counter(report["status"] for report in reports), found)
    named = await hookstate.store.read(read_reports, "default", required, containing="L/A_")
    assert [report.repository for report in named] == ["full/a_b"]


async def test_an_archived_repository_has_one_note_and_takes_no_writes(start, github):
    repo = github.install("acme", READ_ONLY).add_repository("web")
    hookstate = await start()
    warning = (await hookstate.access(repo))["findings"][1]
    assert warning["url"] == "https://github.com/acme/web/settings/rules"
    assert "An admin of the repository, or an owner of acme" in warning["fix"]

    repo.archive()
    await github.deliver()

    report = await hookstate.access(repo)
    assert (report["status"], codes(report)) == ("pass", ["archived"])
    assert (await require(hookstate, repo, "contents:read")).status == 200
    refused = await require(hookstate, repo, "metadata:read,contents:write")
    assert refused.refusal == (409, "repository_archived")
    refused = await require(hookstate, repo, "administration:read")
    assert refused.refusal == (409, "repository_permissions_pending")

    repo.installation.suspend()
    await github.deliver()
    report = await hookstate.access(repo)
    assert (report["status"], codes(report)) == ("fail", ["installation_suspended", "archived"])
    assert (await require(hookstate, repo, "contents:read")).refusal == (409, codes(report)[0])


async def test_the_app_answers_while_github_is_down(hookstate, github):
    github.fail(faults.SERVER_ERROR, times=math.inf)
    app = (await hookstate.get("/v1/app")).data
    assert (app["slug"], app["permissions"]) == (github.slug, github.app_permissions)
    assert "pull_request" in app["events"]
    assert app["bot"]["name"] == f"{github.slug}[bot]"
    assert app["bot"]["email"].startswith(f"{github.bot.id}+{github.slug}[bot]@users.noreply.")


async def test_the_bot_is_looked_up_when_first_asked_for_if_sweeps_could_not(start, github, repo):
    outage = github.fail(faults.status(404), route="/users/{username}", times=math.inf)
    hookstate = await start()
    assert (await hookstate.get("/v1/app")).refusal == (502, "github_request_failed")
    outage.clear()
    assert (await hookstate.get("/v1/app")).data["bot"]["email"].startswith(f"{github.bot.id}+")
