"""The status page: in real Chromium, and over plain HTTP for who may see and do what."""

import shutil

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from fixtures.github import BUILD_PERMISSIONS
from hookstate.page.overview import CONFLICTS_SHOWN
from hookstate.page.sign_in import COOKIE
from store.tenants import keys
from tests.support.harness import Answer, eventually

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


async def send(hookstate, path, form=None, **headers):
    """One request with no key, no cookie jar and no following of redirects."""
    async with aiohttp.request(
        "GET" if form is None else "POST",
        hookstate.url + path,
        data=form,
        headers={name.replace("_", "-"): value for name, value in headers.items()},
        allow_redirects=False,
    ) as response:
        return Answer(response.status, response.headers, await response.text())


async def cookie_for(hookstate, key):
    answer = await send(hookstate, "/sign-in", {"key": key})
    assert answer.status == 303
    return answer.headers["Set-Cookie"].partition(";")[0]


async def test_a_visit_in_chromium(hookstate, github, repo, page):
    repo.open_pull(SCRIPT, conflicting=True)
    await github.deliver()
    await eventually(hookstate.triggers)
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    assert (await page.goto(hookstate.url)).status == 401
    await page.get_by_label("Key").fill(hookstate.key)
    await page.get_by_role("button", name="Sign in").click()

    await expect(page.locator("h1")).to_contain_text("healthy")
    await expect(page.locator("#conflicts")).to_contain_text(SCRIPT)
    await expect(page.locator("#attention")).to_contain_text("main needs no pull request")
    await expect(page.locator("#events")).to_contain_text("conflict.detected")
    await expect(page.locator("#deliveries svg rect")).to_have_count(24)
    assert await page.locator("script").count() == 0
    [cookie] = await page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light
    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360

    await page.locator("#conflicts").get_by_role("link", name="acme/web").click()
    await expect(page.locator("#pulls")).to_contain_text(SCRIPT)
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    repo.add_ruleset()
    await page.get_by_role("button", name="Reconcile now").click()
    await expect(page.get_by_role("status")).to_contain_text("Reconciling has started")
    await hookstate.idle()
    await page.get_by_role("link", name="Reload").click()
    await expect(page.locator("h1")).to_contain_text("pass")

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.locator("h1")).to_have_text("Sign in")
    assert await page.context.cookies() == []
    assert all(url.startswith(hookstate.url) and hookstate.key not in url for url in requested)
    assert not [text for text in complaints if "Content Security Policy" in text]


async def test_who_gets_in(hookstate):
    key, secret = await hookstate.store.write(keys.create, "reader", "default", ["git.read"])
    _, scraper = await hookstate.store.write(keys.create, "scraper", "default", ["metrics.read"])
    cookie = await cookie_for(hookstate, f" {secret}\n")

    for path in ("/", "/repositories/acme/web", f"/?key={secret}"):
        refused = await send(hookstate, path)
        assert (refused.status, 'action="/sign-in"' in refused.body) == (401, True)
        assert "acme" not in refused.body
    assert (await send(hookstate, "/sign-in", {"key": "hsk_wrong"})).status == 401
    assert (await send(hookstate, "/sign-in", b"key=\xff%00")).status == 401
    assert (await send(hookstate, "/sign-in", {"key": scraper})).status == 403
    assert (await hookstate.with_key(scraper).get("/")).status == 403
    assert (await hookstate.with_key(secret).get("/")).status == 200

    shown = await send(hookstate, "/", Cookie=cookie)
    assert shown.status == 200
    assert shown.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert secret not in cookie + shown.body
    assert (await send(hookstate, "/v1/installations", Cookie=cookie)).status == 401
    as_key = hookstate.with_key(cookie.removeprefix(f"{COOKIE}="))
    assert (await as_key.get("/v1/installations")).status == 401
    name, expires_at, signature = cookie.split(".")
    prolonged = f"{name}.{int(expires_at) + 1}.{signature}"
    assert (await send(hookstate, "/", Cookie=prolonged)).status == 401

    await hookstate.store.write(keys.revoke, key.id)
    assert (await send(hookstate, "/", Cookie=cookie)).status == 401


async def test_forms_work_only_from_this_site_and_https_makes_the_cookie_secure(hookstate):
    form, cookie = {"key": hookstate.key}, await cookie_for(hookstate, hookstate.key)

    for path in ("/sign-in", "/sign-out", "/reconcile"):
        for elsewhere in (
            {"Sec_Fetch_Site": "cross-site"},
            {"Sec_Fetch_Site": "same-site"},
            {"Origin": "https://example.com"},
            {"Origin": "null"},
        ):
            refused = await send(hookstate, path, form, Cookie=cookie, **elsewhere)
            assert (refused.status, "Set-Cookie" in refused.headers) == (403, False)

    plain = await send(hookstate, "/sign-in", form, Origin=hookstate.url)
    proxied = await send(hookstate, "/sign-in", form, X_Forwarded_Proto="https")
    assert "Secure" not in plain.headers["Set-Cookie"]
    assert "Secure" in proxied.headers["Set-Cookie"]


async def test_a_tenant_sees_only_its_own_and_long_lists_are_cut(start, github, repo):
    with github.quietly():
        for number in range(CONFLICTS_SHOWN + 2):
            repo.open_pull(f"secret-plan-{number}", conflicting=True)
        labs = github.install("labs", BUILD_PERMISSIONS | {"issues": "read"})
        labs.add_repository("api").open_pull("reversed\u202e", conflicting=True)
    hookstate = await start()
    tenant = await hookstate.tenant("initech", "labs", "elsewhere/uninstalled")

    async def all_are_found():
        return len(await hookstate.triggers()) == CONFLICTS_SHOWN + 3

    await eventually(all_are_found)
    assert "And 3 more" in (await hookstate.get("/")).body

    own = (await tenant.get("/")).body
    for shown in ("labs/api", r"reversed\u202e", "No installation of the App covers elsewhere/"):
        assert shown in own
    assert (
        f'<a href="https://github.com/organizations/labs/settings/installations/{labs.id}"' in own
    )
    for hidden in ("acme", "secret-plan", "<svg", "Reconcile now", " more"):
        assert hidden not in own
    for name, status in {
        "LABS/api": 200,
        "elsewhere/uninstalled": 200,
        "acme/web": 404,
        "labs/%00": 404,
    }.items():
        assert (await tenant.get(f"/repositories/{name}")).status == status
    assert "<h1>labs/api" in (await tenant.get("/repositories", name=" labs/API ")).body


async def test_the_button_needs_its_permission_and_spends_the_rate_limit(start, repo):
    hookstate = await start(rate_limit=2)
    reader = await hookstate.tenant("reader", "acme")
    runner = await hookstate.tenant("runner", "acme", permissions=("git.read", "reconcile.run"))

    async def press(tenant, **form):
        return await send(hookstate, "/reconcile", form, Authorization=f"Bearer {tenant.key}")

    assert (await press(reader)).status == 403
    assert (await press(runner, repository="labs/api")).status == 404
    assert (await press(runner)).status == 303
    started = {run["job"] for run in await runner.every("/v1/reconcile-runs")}
    assert started == {"installations", "protection", "pulls"}

    limited = await press(runner)
    assert (limited.status, "Retry-After" in limited.headers) == (429, True)
    assert (await runner.post("/v1/reconcile-runs", {"job": "pulls"})).status == 429
