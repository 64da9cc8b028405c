"""An operator's visit in real Chromium: 300 repositories, behind a proxy that adds a prefix.

A browser and that many repositories are slow to start, so one test takes the steps in turn.
"""

import math
import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.async_api import async_playwright, expect

from fixtures.bodies import User
from fixtures.github import BUILD_PERMISSIONS, faults
from reconcile.worker import HANG_SECONDS
from tests.support.clock import MovableClock
from tests.support.harness import eventually
from tests.support.proxy import under_prefix

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SCRIPT = "<script>document.title='taken'</script>" + "x" * 80


@pytest.fixture
async def page():
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_BROWSER)
        yield await browser.new_page()
        await browser.close()


@pytest.fixture
def acme(github):
    """Of 300 repositories, 58 need no pull request. Of web's 300 pull requests, one conflicts."""
    github.unknown_reads, github.machine_time = 0, MovableClock()
    github.app_permissions = BUILD_PERMISSIONS | {"administration": "read"}
    with github.quietly():
        installation = github.install("acme")
        web = installation.add_repository("web")
        services = [installation.add_repository(f"service-{n:03}") for n in range(298)]
        ruleset = installation.add_ruleset("reviews", only=[web, *services[58:]])
        labs = github.install("labs", BUILD_PERMISSIONS)
        labs.add_repository("legacy").protect(approvals=None)
        for number in range(1, 301):
            web.open_pull(SCRIPT if number == 250 else None, conflicting=number == 250)
    return SimpleNamespace(web=web, services=services, ruleset=ruleset, labs=labs, github=github)


async def test_an_operators_visit(page, acme, start):
    hookstate = await start(settle_seconds=0, github_limit_factor=1000)
    await eventually(hookstate.triggers)
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    async with under_prefix(hookstate.url, "/hookstate") as root:
        for step in (
            signing_in_leads_to_the_page_asked_for,
            every_count_leads_to_its_whole_list,
            pull_request_250_is_found,
            a_weakened_ruleset_shows_how_and_by_whom,
            an_old_event_links_to_a_renamed_repository,
            reconciling_shows_its_progress_and_outcome,
            an_unreadable_repository_is_named_only_to_those_who_have_it,
            an_outage_shows_its_cause_and_ends_with_the_retries,
            a_hang_shows_before_any_read_has_failed,
            a_rate_limit_shows_on_every_page,
            it_reads_well_fits_a_phone_and_follows_dark_mode,
            signing_out_ends_the_session,
            a_new_tenant_is_told_what_it_lacks,
        ):
            await step(page, root, hookstate, acme)

    assert all(url.startswith(root) and hookstate.key not in url for url in requested)
    assert not [text for text in complaints if "Content Security Policy" in text]


async def follow(page, name, within="main"):
    await page.locator(within).get_by_role("link", name=name).first.click()


async def search(page, text):
    await page.get_by_label("Search").fill(text)
    async with page.expect_navigation():
        await page.get_by_label("Search").press("Enter")


async def sign_in(page, key):
    await page.get_by_label("Key").fill(key)
    async with page.expect_navigation():
        await page.get_by_role("button", name="Sign in").click()


async def health_becomes(status, hookstate):
    async def has_become():
        return (await hookstate.health())["status"] == status

    await eventually(has_become)


async def signing_in_leads_to_the_page_asked_for(page, root, hookstate, acme):
    asked_for = f"{root}repositories/acme/web/pulls?limit=7"
    assert (await page.goto(asked_for)).status == 401
    for key in ("hsk_mistyped", hookstate.key):
        await sign_in(page, key)

    assert page.url == asked_for
    [cookie] = await page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (
        True,
        "Strict",
        "/hookstate",
    )


async def every_count_leads_to_its_whole_list(page, root, hookstate, acme):
    await follow(page, "hookstate", "nav")
    await expect(page.locator("h1")).to_have_text("Status healthy")
    await expect(page.locator("#deliveries svg rect")).to_have_count(24)
    await expect(page.locator("#classic_unreadable")).to_contain_text("labs/legacy")
    await follow(page, "Need attention 58")

    rows = page.locator("#repositories li")
    await expect(rows).to_have_count(50)
    await expect(rows.first).to_contain_text("An admin")
    settings = rows.first.get_by_role("link", name="settings")
    assert "/acme/service-000/settings/rules" in await settings.get_attribute("href")
    await follow(page, "Next page")
    await expect(rows).to_have_count(8)
    await expect(rows.last).to_contain_text("acme/service-057")

    await page.get_by_label("Part of a name").fill("Service-01")
    await page.get_by_role("button", name="Filter").click()
    await expect(rows).to_have_count(10)


async def pull_request_250_is_found(page, root, hookstate, acme):
    for text in ("acme/web#250", "https://github.com/acme/web/pull/250/files"):
        await search(page, text)
        assert page.url == f"{root}repositories/acme/web/pulls/250"
    [trigger] = await hookstate.triggers()
    await expect(page.locator("h1")).to_have_text("acme/web#250 conflicting")
    await expect(page.locator("#reason")).to_contain_text(trigger["id"])
    await expect(page.locator("#files li")).to_have_text(acme.web.pulls[250].conflicting_files)
    await expect(page.locator("#facts")).to_contain_text(f"Merge base{trigger['mergeBaseSha'][:7]}")
    await expect(page.locator("#facts")).to_contain_text(SCRIPT)
    assert await page.locator("script").count() == 0

    acme.web.pulls[7].push(conflicting=True)
    await acme.github.deliver()
    await eventually(lambda: hookstate.triggers(pullRequest=7))
    await search(page, "web")
    await expect(page.locator("#conflicts li a")).to_have_text(["acme/web#7", "acme/web#250"])
    await expect(page.locator("#pulls h2 a")).to_have_text("All 300")


async def a_weakened_ruleset_shows_how_and_by_whom(page, root, hookstate, acme):
    acme.github.sender = User("octocat", 583231, "User")
    acme.ruleset.edit(approvals=0)
    await acme.github.deliver()
    await hookstate.idle()

    await page.reload()
    changes = page.locator("#rules li")
    await expect(changes).to_have_count(2)
    for change in await changes.all():
        for words in ("required approvals 1 → 0", "reviews", "by octocat"):
            await expect(change).to_contain_text(words)


async def an_old_event_links_to_a_renamed_repository(page, root, hookstate, acme):
    acme.web.rename("site")
    await acme.github.deliver()

    await page.goto(f"{root}events/?about=conflict")
    await follow(page, "acme/web#7")
    await expect(page.locator("h1")).to_contain_text("acme/site#7")


async def reconciling_shows_its_progress_and_outcome(page, root, hookstate, acme):
    with acme.github.quietly():
        acme.services[0].add_ruleset()
    gate = acme.github.hold("/graphql")

    await page.goto(f"{root}repositories/acme/service-000")
    await page.get_by_role("button", name="Reconcile now").click()
    await expect(page.get_by_role("status")).to_have_text("running")
    gate.release()
    await expect(page.get_by_role("status")).to_have_text("finished", timeout=30_000)
    await follow(page, "See what it found")
    await expect(page.locator("h1")).to_have_text("acme/service-000 pass")


async def an_unreadable_repository_is_named_only_to_those_who_have_it(page, root, hookstate, acme):
    owner = await hookstate.tenant("blue", "acme/service-000")
    neighbour = await hookstate.tenant("green", "acme/site")
    acme.services[0].broken = True
    await page.get_by_role("button", name="Reconcile now").click()
    await expect(page.get_by_role("status")).to_have_text("failed", timeout=30_000)
    await expect(page.locator("#health")).to_contain_text("The last good read")
    await follow(page, "Failing reads", "#health")
    for words in ("acme/service-000", "Something went wrong"):
        await expect(page.locator("#failing")).to_contain_text(words)

    for tenant, status in ((owner, "degraded"), (neighbour, "healthy")):
        await page.set_extra_http_headers({"Authorization": f"Bearer {tenant.key}"})
        await page.goto(root)
        await expect(page.locator("h1")).to_have_text(f"Status {status}")
        assert ("service-000" in await page.content()) == (status == "degraded")
    await page.set_extra_http_headers({})

    acme.services[0].broken = False
    for job in ("installations", "protection", "pulls"):
        await hookstate.reconcile(job, repository="acme/service-000")
    await page.goto(root)
    await expect(page.locator("h1")).to_have_text("Status healthy")


async def an_outage_shows_its_cause_and_ends_with_the_retries(page, root, hookstate, acme):
    await acme.github.machine_time.skip(hookstate, 13 * 60)
    outage = acme.github.fail(faults.status(503, "Down for repairs"), times=math.inf)
    await hookstate.reconcile("protection", repository="acme/site")

    await page.reload()
    for words in ("Degraded", "Down for repairs", "The last good read was 13 min ago"):
        await expect(page.locator("#health")).to_contain_text(words)
    await expect(page.locator("#jobs time")).to_have_text(["13 min ago"] * 4)

    outage.clear()
    await acme.github.machine_time.skip(hookstate, 60)
    await health_becomes("healthy", hookstate)
    await page.reload()
    await expect(page.locator("h1")).to_have_text("Status healthy")


async def a_hang_shows_before_any_read_has_failed(page, root, hookstate, acme):
    gate = acme.github.hold("/graphql", when=lambda call: call.installation_id == acme.labs.id)
    await hookstate.post("/v1/reconcile-runs", {"job": "pulls", "repository": "labs/legacy"})
    await gate.reached()
    await acme.github.machine_time.skip(hookstate, HANG_SECONDS - 3)

    await health_becomes("degraded", hookstate)
    await page.reload()
    await expect(page.locator("#health")).to_contain_text("GitHub is not answering. It began")

    gate.release()
    await health_becomes("healthy", hookstate)


async def a_rate_limit_shows_on_every_page(page, root, hookstate, acme):
    acme.github.fail(faults.secondary_limit(retry_after=600), "/graphql")
    acme.web.push(conflicts=[acme.web.pulls[1]])
    await acme.github.deliver()

    await health_becomes("degraded", hookstate)
    await page.goto(f"{root}repositories/acme/site/pulls/1")
    await expect(page.locator("h1")).to_contain_text("awaiting a recheck")
    for words in ("Degraded", "rate limit", "It began", "lasts until"):
        await expect(page.locator("#health")).to_contain_text(words)
    await page.get_by_role("button", name="Reconcile now").click()
    await expect(page.get_by_role("status")).to_have_text("waiting", timeout=30_000)


async def it_reads_well_fits_a_phone_and_follows_dark_mode(page, root, hookstate, acme):
    await page.set_viewport_size({"width": 360, "height": 700})
    site = "repositories/acme/site"
    for path in ("", "repositories", "conflicts", "events", site, f"{site}/pulls/250"):
        await page.goto(root + path)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert not re.search(r"\bNone\b(?! is|\.)|GET /v1|\b1 reads", await page.inner_text("main"))

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light


async def signing_out_ends_the_session(page, root, hookstate, acme):
    cookies = await page.context.cookies()
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.locator("h1")).to_have_text("Sign in")
    assert await page.context.cookies() == []

    await page.context.add_cookies(cookies)
    assert (await page.goto(root)).status == 401


async def a_new_tenant_is_told_what_it_lacks(page, root, hookstate, acme):
    await page.goto(f"{root}sign-in/")
    await sign_in(page, (await hookstate.tenant("newcomer")).key)

    await expect(page.get_by_role("link", name="Install the App")).to_be_visible()
    await expect(page.get_by_role("button", name="Reconcile now")).to_be_disabled()
    await expect(page.locator(".heading")).to_contain_text("Needs a key with reconcile.run")
