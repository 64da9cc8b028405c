"""`hookstate doctor`: through the command for the whole path, in this process for each check."""

import asyncio
import html
import json
import math
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import pytest

import reconcile
from fixtures.github import BUILD_PERMISSIONS, faults
from hookstate.connections import store_for
from hookstate.doctor import checks, text
from hookstate.doctor.app_checks import clock, without_secrets
from hookstate.doctor.examination import SMALL_APP, examine, should_reread
from hookstate.doctor.live_checks import timestamps
from hookstate.doctor.live_probe import Dates
from hookstate.settings import Settings
from hookstate.setup.manifest import NO_ADDRESS
from store.tables.installations import Installation
from store.tables.queue import SweepState
from store.tenants import factories
from tests.support.forked import ForkedDeployment

FAULTS = ("warn", "fail")


class Visit:
    def __init__(self, diagnosis):
        self.status = diagnosis.status
        self.checks = {check.name: check for check in diagnosis.checks}
        self.skipped = {n for n, c in self.checks.items() if c.status == "skip"}
        self.troubles = {n: c.status for n, c in self.checks.items() if c.status in FAULTS}
        self.text = "\n".join(text.lines(diagnosis))


@pytest.fixture
async def store(tmp_path, database_url):
    async with store_for(Settings(data_dir=tmp_path, database_url=database_url)) as store:
        yield store


@pytest.fixture
def doctor(tmp_path, github, store):
    """Examines with no server running."""
    github.webhook_url = "https://hooks.example.com/webhooks/github"
    settings = Settings(
        data_dir=tmp_path,
        github_api_url=github.url,
        app_id=str(github.app_id),
        private_key=github.private_key,
    )

    async def doctor(**changes):
        return Visit(await examine(replace(settings, **changes), store))

    return doctor


async def set_up_in_a_browser(deployment, github):
    setup = await asyncio.create_subprocess_exec(
        *deployment.command,
        *("setup", "--no-browser"),
        cwd=deployment.folder,
        env=deployment.environment(GITHUB_API_URL=github.url),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        said = await setup.stdout.readuntil(b"?state=") + await setup.stdout.readline()
        async with aiohttp.ClientSession(raise_for_status=True) as browser:
            page = await (await browser.get(said.split()[-1].decode())).text()
            action, manifest = map(html.unescape, re.findall(r'(?:action|value)="([^"]*)"', page))
            await browser.post(action, data={"manifest": manifest})
        assert await setup.wait() == 0
    finally:
        if setup.returncode is None:
            setup.kill()


async def test_from_setup_to_a_passing_doctor(tmp_path, github, database_url):
    deployment = ForkedDeployment(tmp_path, DATABASE_URL=database_url)
    await set_up_in_a_browser(deployment, github)
    web = github.install("acme").add_repository("web")
    github.lose()

    warned = await deployment.run("doctor")
    assert (warned.code, warned.err) == (0, "")
    assert "warn  GitHub App: acme/web\n      The default branch main needs no pull" in warned.out
    assert (await deployment.run("doctor", "--strict")).code == 1

    web.add_ruleset()
    passed = await deployment.run("doctor", "--strict", "--json")
    assert passed.code == 0, passed.out
    last = json.loads(passed.out)["data"]["checks"][-1]
    assert (last["name"], last["status"]) == ("GitHub App: acme/web", "pass")


@pytest.mark.sqlite
async def test_a_database_that_cannot_be_opened_is_a_failed_check(deployment, tmp_path):
    (tmp_path / "notes.db").write_text("not a database, though long enough to pass for one " * 9)

    result = await deployment.run("doctor", "--json", DATABASE_URL=f"sqlite:///{tmp_path}/notes.db")

    [check] = json.loads(result.out)["data"]["checks"]
    assert (result.code, check["name"], check["status"]) == (1, "Database", "fail")


async def test_it_says_who_acts_and_sees_each_fix_without_changing_github(doctor, github):
    del github.app_permissions["checks"]
    acme = github.install("acme", github.app_permissions | {"issues": "read"})
    web = acme.add_repository("web")
    web.add_environment("production")
    ruleset = web.add_ruleset(bypass="always")

    check = (await doctor()).checks["GitHub App: acme/web"]
    assert check.codes == [
        "permission_pending",
        "permission_not_requested",
        "app_can_bypass",
        "open_environments",
    ]
    assert "issues:write" in check.message
    assert "checks:read" in check.message
    assert "An owner of acme accepts" in check.fix
    assert f"/organizations/acme/settings/installations/{acme.id}" in check.fix

    github.app_permissions["checks"] = "read"
    acme.accept()
    ruleset.bypass = "never"
    web.add_environment("production", ["main"])
    fixed = await doctor()
    assert (fixed.troubles, fixed.checks["GitHub App: acme/web"].codes) == ({}, [])
    posted = {request.route for request in github.requests if request.method != "GET"}
    assert posted == {"/graphql", "/app/installations/{installation_id}/access_tokens"}


async def test_a_large_app_is_summed_up_and_read_from_the_store_while_fresh(doctor, github):
    with github.quietly():
        acme = github.install("acme", BUILD_PERMISSIONS | {"issues": "read"})
        del acme.permissions["actions"]  # which spares a hundred reads of environments
        labs = github.install("labs")
        for installation, count in ((acme, SMALL_APP), (labs, 3)):
            installation.add_ruleset()
            for number in range(count):
                installation.add_repository(f"service-{number}")

    first = await doctor()
    assert len(first.troubles) == SMALL_APP
    assert first.text.count(f"installations/{acme.id}") == 1
    assert "and 90 more" in first.text
    assert "pass  GitHub App: 3 repositories" in first.text
    assert len(first.text.splitlines()) < 35

    github.requests.clear()
    second = await doctor()
    assert second.troubles == first.troubles
    assert re.search("s ago.*hookstate reconcile", second.checks["Stored state"].message)
    assert len(github.requests) < 40


@pytest.mark.parametrize(
    ("repositories", "age", "is_served", "expected"),
    [
        pytest.param(SMALL_APP, 1, True, True, id="small"),
        pytest.param(5000, None, True, True, id="never-swept"),
        pytest.param(5000, 1, False, False, id="fresh"),
        pytest.param(5000, 400, False, True, id="stale-with-no-server"),
        pytest.param(5000, 400, True, False, id="stale-is-the-servers-job"),
    ],
)
def test_when_github_is_reread(repositories, age, is_served, expected):
    jobs = [SweepState(name="protection", finished_at=age and 1000 - age)]
    given = {"repositories": repositories, "is_served": is_served, "now": 1000}
    assert should_reread(jobs, {"protection": 300}, **given) is expected


async def test_what_no_installation_covers(doctor, github, store):
    nowhere = await doctor()
    assert nowhere.troubles == {"Installations": "warn"}
    assert f"/apps/{github.slug}/installations/new" in nowhere.text

    await store.write(factories.put, "initech", ["labs/api", "acmee"], False)
    visit = await doctor()
    assert visit.troubles == nowhere.troubles | {
        "Factory: initech": "warn",
        "GitHub App: labs/api": "fail",
    }
    assert visit.checks["Factory: initech"].message == "No installation covers acmee, labs/api."


def test_a_suspended_installation_fails_though_it_lists_no_repository():
    suspended = Installation(id=1, account_id=2, account="acme", status="suspended")

    check = checks.installations([suspended], [], "")

    assert (check.status, check.message) == ("fail", "The installation on acme is suspended.")


async def test_the_key_and_the_clock(doctor, github):
    assert "hookstate setup" in (await doctor(app_id=None, private_key=None)).checks["App key"].fix

    github.clock_skew = -630
    skewed = await doctor()
    assert skewed.troubles["App key"] == skewed.troubles["Clock"] == "fail"
    assert "10 min ahead of GitHub's" in skewed.text
    assert "Set the clock first" in skewed.checks["App key"].fix

    github.clock_skew = 0
    github.revoke_key(github.private_key)
    revoked = await doctor()
    assert (revoked.status, revoked.checks["Clock"].status) == ("fail", "pass")
    assert "HOOKSTATE_APP_ID" in revoked.checks["App key"].fix


@pytest.mark.parametrize(
    ("seconds_ahead", "expected"),
    [(2, "pass"), (45, "warn"), (90, "fail"), (-90, "warn"), (-600, "fail"), (None, "warn")],
)
def test_skew_fails_where_github_would_refuse_a_jwt(seconds_ahead, expected):
    assert clock(seconds_ahead).status == expected


async def test_a_failed_reread_is_told_and_the_last_values_stand(doctor, github, repo):
    repo.add_ruleset()
    await doctor()
    github.fail(faults.status(403, "Forbidden here"), "/app/installations", times=100)

    visit = await doctor()

    assert visit.troubles == {"Stored state": "fail"}
    assert "Forbidden here" in visit.text
    assert "GitHub App: acme/web" in visit.checks


async def test_events_and_the_webhook(doctor, github, repo):
    repo.add_ruleset()
    github.app_events.remove("push")
    github.webhook_url = None
    visit = await doctor()
    assert visit.troubles == {"Events": "warn", "Webhook URL": "warn"}
    assert "not subscribed to push" in visit.text

    github.webhook_url = "https://bot:hunter2@hooks.example.com/webhooks/github?token=hunter2"
    repo.push()
    github.ping()
    github.lose(status=502)
    visit = await doctor()
    assert "failed with 502" in visit.checks["Recent deliveries"].message
    assert visit.troubles["Recent deliveries"] == "warn"
    assert "hunter2" not in visit.text


async def test_a_wrong_secret_fails_until_a_delivery_arrives(hookstate, github, repo):
    async def doctor():
        return Visit(await examine(hookstate.service.settings, hookstate.store))

    repo.add_ruleset()
    secret, github.webhook_secret = github.webhook_secret, "another"
    for _ in range(3):
        repo.push()
    assert await github.deliver() == [401] * 3
    visit = await doctor()
    assert visit.troubles == {"Recent deliveries": "fail"}
    assert "HOOKSTATE_WEBHOOK_SECRET" in visit.checks["Recent deliveries"].fix

    github.webhook_secret = secret
    repo.push()
    await github.deliver()
    assert (await doctor()).troubles == {}


async def test_payloads_of_deliveries_that_arrived_prove_nothing(hookstate, github, repo):
    repo.push()
    await github.deliver()
    visit = Visit(await examine(hookstate.service.settings, hookstate.store))
    assert visit.checks["Delivery log"].status == "pass"
    assert "Logged payloads" in visit.skipped


# What only a real App can show

PULL = "/repos/{owner}/{repo}/pulls/{pull_number}"


def answer(body):
    return lambda *_: faults.Answer(body)


async def test_what_hookstate_leans_on_is_tried_on_the_real_app(doctor, github, repo):
    github.unknown_reads = 0
    repo.add_ruleset()
    clean, _ = repo.open_pull("clean"), repo.open_pull("stale", conflicting=True)
    github.lose()
    good = await doctor()
    assert good.troubles.keys() == {"Recent deliveries"}
    assert good.skipped == set()

    clean.keep_saying("CONFLICTING")
    unknown = answer({"errors": [{"message": "Field 'a' doesn't exist on type 'B'"}]})
    github.fail(unknown, when=lambda request: "query Verify" in request.query)
    no_payload = answer({"request": {"payload": None}})
    github.fail(no_payload, "/app/hook/deliveries/{delivery_id}", times=math.inf)
    dates = dict.fromkeys(("created_at", "updated_at"), "2020-01-01T00:00:00Z")
    github.fail(answer(dates), PULL, times=math.inf)
    github.fail(answer([]), "/repos/{owner}/{repo}/rules/branches/{branch}", times=math.inf)
    bad = await doctor()

    for name, status, words in [
        ("Logged payloads", "warn", "made up for by a sweep"),
        ("GraphQL queries", "fail", "will not work: verifying a trigger. GitHub answered 200"),
        ("Protection by GraphQL", "fail", "In acme/web, the pull request rule: required"),
        ("Timestamps", "warn", "2020-01-01T00:00:00Z by REST"),
        ("Merges", "warn", f"GitHub calls acme/web#{clean.number} conflicting"),
    ]:
        assert (bad.checks[name].status, words in bad.checks[name].message) == (status, True)


async def test_a_check_with_nothing_to_try_is_skipped_and_no_fault(doctor, github):
    of_the_log = {"Recent deliveries", "Delivery log", "Logged payloads"}
    of_pulls = {"Timestamps", "Merges"}
    empty = await doctor()
    assert empty.skipped == of_the_log | of_pulls | {"GraphQL queries", "Protection by GraphQL"}

    with github.quietly():
        github.install("acme").add_repository("web").add_ruleset()
    quiet = await doctor()
    assert (quiet.status, quiet.skipped) == ("pass", of_the_log | of_pulls)
    assert "skip  Merges: " in quiet.text
    assert quiet.text.endswith(" passed, 5 skipped, 0 warnings, 0 failures.")


async def test_with_no_public_address_the_log_must_work(doctor, github, repo):
    repo.add_ruleset()
    repo.installation.created_at -= 3600
    github.webhook_url, github.missing_fields = NO_ADDRESS, {"Ref.rules"}

    visit = await doctor()

    assert visit.troubles == {"Delivery log": "fail", "GraphQL queries": "warn"}
    assert "logged no delivery since" in visit.checks["Delivery log"].message
    assert "REST stands in" in visit.checks["GraphQL queries"].message


async def test_githubs_own_reason_is_no_acceptance(doctor, github, repo):
    github.fail(faults.ip_allow_list, "/graphql", times=math.inf)
    check = (await doctor()).checks["GraphQL queries"]
    assert (check.status, "IP allow list" in check.message) == ("fail", True)


def test_a_webhook_that_is_ahead_of_the_api_is_a_mismatch():
    at = datetime(2030, 1, 1, tzinfo=UTC)
    dates = Dates("acme/web#1", at, at, (at, at), by_webhook=at + timedelta(seconds=1))
    assert "00:00:01Z by a webhook" in timestamps([dates]).message
    assert timestamps([dates._replace(by_webhook=at - timedelta(days=1))]).status == "pass"


async def test_no_query_goes_untried(doctor, github, repo):
    repo.open_pull()
    await doctor()
    source = "".join(file.read_text() for file in Path(reconcile.__path__[0]).rglob("*.py"))
    asked = "".join(request.query for request in github.requests)
    assert set(re.findall(r"query \w+\(\$", source)) == set(re.findall(r"query \w+\(\$", asked))


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://a:b@example.com:8443/webhooks/github?c#d", "https://example.com:8443/webhooks/github"),
        ("https://example.com/t0ken", "https://example.com/…"),
        ("https://example.com/t0ken/webhooks/github", "https://example.com/…/webhooks/github"),
        ("https://[t0ken", "an address that is not a URL"),
    ],
)  # fmt: skip
def test_a_webhook_url_is_shown_without_its_secrets(url, shown):
    assert without_secrets(url) == shown
