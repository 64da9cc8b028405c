"""The status page over plain HTTP: who may see and do what, and what it says when things fail."""

import html
import re

import aiohttp
from yarl import URL

from fixtures.github import BUILD_PERMISSIONS, faults
from hookstate.page.sessions import COOKIE, SESSION_SECONDS
from store.apply.feed import emit
from store.queries import pulls
from store.tables.installations import Repository
from store.tenants import keys
from store.views import moment
from tests.support.harness import Answer, eventually
from tests.support.simulation import StillClock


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


def words_of(answer):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", answer.body)).split())


async def read(gateway, path):
    answer = await gateway.get(path)
    assert answer.status == 200, words_of(answer)
    return words_of(answer)


async def crawl(gateway):
    """Every page that links lead to, by its address."""
    pages, to_visit = {}, {URL("/")}
    while to_visit:
        url = to_visit.pop()
        answer = pages[url] = await gateway.request("GET", str(url))
        assert answer.status == 200, (url, words_of(answer))
        links = (
            URL(html.unescape(each)) for each in re.findall(r'<a [^>]*href="(.*?)"', answer.body)
        )
        to_visit |= {URL("/").join(link) for link in links if not link.absolute} - pages.keys()
    return {str(url): answer.body for url, answer in pages.items()}


async def press_reconcile(gateway, **form):
    return await send(gateway, "/reconcile", form, Authorization=f"Bearer {gateway.key}")


async def test_who_gets_in(hookstate):
    key, secret = await hookstate.store.write(keys.create, "reader", "default", ["git.read"])
    _, scraper = await hookstate.store.write(keys.create, "scraper", "default", ["metrics.read"])
    cookie = await cookie_for(hookstate, f" {secret}\n")

    for path in ("/", "/repositories/acme/web", f"/?key={secret}"):
        refused = await send(hookstate, path)
        assert (refused.status, 'action="sign-in"' in refused.body) == (401, True)
        assert "Sign out" not in refused.body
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
    name, session, expires_at, signature = cookie.split(".")
    prolonged = f"{name}.{session}.{int(expires_at) + 1}.{signature}"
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
            assert refused.status == 403
            assert COOKIE not in str(refused.headers)

    plain = await send(hookstate, "/sign-in", form, Origin=hookstate.url)
    proxied = await send(hookstate, "/sign-in", form, X_Forwarded_Proto="https")
    assert "Secure" not in plain.headers["Set-Cookie"]
    assert "Secure" in proxied.headers["Set-Cookie"]


async def test_forms_work_over_plain_http_behind_a_proxy_that_changes_the_host(hookstate):
    shown = await send(hookstate, "/repositories/acme/web")
    token = re.search(r'name="token" value="(\w+)"', shown.body)[1]
    browser = {
        "Origin": "http://tools.internal",
        "Cookie": shown.headers["Set-Cookie"].split(";")[0],
    }

    for sent, status in {token: 303, "guessed": 403, "ü": 403}.items():
        form = {"key": hookstate.key, "token": sent}
        assert (await send(hookstate, "/sign-in", form, **browser)).status == status


async def test_a_session_ends_by_signing_out_by_age_or_with_its_key(start, repo):
    clock = StillClock()
    hookstate = await start(reconciling=False, clock=clock)
    replica = await start(reconciling=False, clock=clock)
    short_lived = await hookstate.post(
        "/v1/factories/default/keys", {"name": "visitor", "expiresAt": str(moment(clock() + 60))}
    )
    cookies = [
        await cookie_for(hookstate, key)
        for key in (hookstate.key, short_lived.data["key"], hookstate.key)
    ]

    async def statuses():
        return [(await send(replica, "/", Cookie=cookie)).status for cookie in cookies]

    assert await statuses() == [200, 200, 200]
    await send(hookstate, "/sign-out", {}, Cookie=cookies[0])
    assert await statuses() == [401, 200, 200]
    clock.advance(61)
    assert await statuses() == [401, 401, 200]
    clock.advance(SESSION_SECONDS)
    assert await statuses() == [401, 401, 401]


async def test_addresses_as_people_type_them(hookstate, repo):
    assert "Sign in" in (await send(hookstate, "/sign-in")).body
    for typed, location in {
        "/sign-in/": "../sign-in",
        "/repositories/acme/web/?a=b": "../../../repositories/acme/web?a=b",
    }.items():
        assert (await send(hookstate, typed)).headers["Location"] == location
    lost = await send(hookstate, "/dashboard", Accept="text/html")
    assert (lost.status, "Back to the status page" in lost.body) == (404, True)

    for asked_for, location in {
        "conflicts?state=all": "./conflicts?state=all",
        "//example.com": ".///example.com",
        "../elsewhere": "./",
        "a/%2E%2e/%2e./elsewhere": "./",
        "a\r\nSet-Cookie: b": "./",
    }.items():
        signed_in = await send(hookstate, "/sign-in", {"key": hookstate.key, "next": asked_for})
        assert signed_in.headers["Location"] == location

    assert "acme/web" in await read(hookstate, "/repositories?status=&utm_source=chat")
    for nothing in ("%25", "w_b", "acme/nothing%237"):
        assert "No repository matches" in await read(hookstate, f"/search?q={nothing}")
    for path, status in {
        "/search?q=%00": 400,
        "/repositories?finding=nonsense": 400,
        "/repositories?cursor=nonsense": 400,
        "/repositories/acme/%00": 400,
        "/repositories/99999999999999999999": 400,
        "/events?about=nothing": 400,
        "/repositories/acme/web/pulls/9": 404,
        "/reconcile?runs=none": 404,
    }.items():
        refused = await hookstate.get(path)
        assert (refused.status, "That did not work" in refused.body) == (status, True), path


async def test_an_old_link_never_leads_to_another_repository_of_that_name(hookstate, github, repo):
    assert "acme/web" in await read(hookstate, f"/repositories/{repo.id}")
    acme = repo.installation
    repo.delete()
    acme.add_repository("web")
    await github.deliver()

    assert "another has taken its name" in (await hookstate.get(f"/repositories/{repo.id}")).body


async def test_a_history_reaches_back_past_any_number_of_other_events(start, github, repo):
    hookstate = await start(reconciling=False)
    repo.open_pull("early").set_draft(True)
    repo.open_pull('"number":1,')
    await github.deliver()

    def bury(tx):
        repository = tx.one(Repository, repo.id)
        other = pulls.view(tx, "default", "acme/web", 2)
        for _ in range(2500):
            emit(tx, "pull_request.opened", repository, other)

    await hookstate.store.write(bury)

    history = await read(hookstate, "/repositories/acme/web/pulls/1")
    assert "draft no → yes" in history
    assert "#2" not in history


async def test_before_any_installation_there_is_an_install_link(start, github):
    hookstate = await start()

    assert f'/apps/{github.slug}/installations/new">Install' in (await hookstate.get("/")).body


async def test_no_page_shows_a_factory_anything_from_outside_it(start, github, repo):
    github.unknown_reads = 0
    with github.quietly():
        labs = github.install("labs", BUILD_PERMISSIONS | {"issues": "read"})
        labs.add_repository("api").open_pull("reversed\u202e", conflicting=True)
        unreadable = repo.installation.add_repository("payroll")
    hookstate = await start(settle_seconds=0)
    tenant = await hookstate.tenant("initech", "labs", "elsewhere/uninstalled")
    secret = repo.open_pull("secret-plan", conflicting=True)
    await github.deliver()
    await eventually(lambda: hookstate.triggers(repository="acme/web"))
    secret.close()
    repo.transfer(labs, "moved")
    await github.deliver()
    unreadable.broken = True
    await hookstate.reconcile("protection")

    own, everything = await crawl(tenant), await crawl(hookstate)

    shown = "".join(own.values())
    for expected in (
        "labs/moved",
        r"reversed\u202e",
        "No installation of the App covers elsewhere/",
    ):
        assert expected in shown
    assert f'href="https://github.com/organizations/labs/settings/installations/{labs.id}"' in shown
    for hidden in ("acme/", "payroll", "secret-plan", secret.head_sha[:7], "<svg", "Degraded"):
        assert hidden not in shown
        assert hidden in "".join(everything.values())
    assert "acme/payroll" in everything["/reads"]
    assert not re.search(r"\bNone\b[^ .]|GET /v1|\b1 reads", "".join(everything.values()))
    for path in ("acme/payroll", unreadable.id, "labs/moved/pulls/1"):
        assert (await tenant.get(f"/repositories/{path}")).status == 404
    assert "No repository matches" in await read(tenant, "/search?q=payroll")
    assert (await tenant.get("/deliveries")).status == 403


async def test_notes_and_disputes_show(start, github):
    github.unknown_reads = 0
    with github.quietly():
        acme = github.install("acme")
        acme.add_repository("legacy").protect(approvals=None)
        acme.add_repository("web").open_pull().keep_saying("CONFLICTING")
    hookstate = await start()

    assert "classic protection that the App cannot read" in await read(hookstate, "/")
    assert "acme/legacy note" in await read(hookstate, "/repositories?status=pass")
    assert "acme/web#1" in await read(hookstate, "/conflicts")
    assert "acme/web" not in await read(await hookstate.tenant("blue", "acme/legacy"), "/conflicts")
    assert "disputed" in await read(hookstate, "/repositories/acme/web")
    assert "acme/web#1 disputed" in await read(hookstate, "/repositories/acme/web/pulls/1")
    assert "disputed" in (await hookstate.cli("explain", "acme/web")).out


async def test_a_live_trigger_shows_as_a_conflict_while_github_recomputes(conflict, github, repo):
    hookstate, pull, _ = conflict
    repo.push()
    pull.stay_unknown(1000)
    await github.deliver()

    async def is_unknown():
        return (await hookstate.pull(repo, pull.number))["mergeability"] == "unknown"

    await eventually(is_unknown)
    assert "conflicting awaiting a recheck" in await read(hookstate, "/repositories/acme/web/pulls")


async def test_an_outage_shows_its_cause_and_the_last_good_read_until_it_ends(start, github, repo):
    clock = github.machine_time = StillClock()
    hookstate = await start()
    clock.advance(13 * 60)
    outage = github.fail(faults.status(503, "Down for repairs"), times=1000)

    progress = "/" + (await press_reconcile(hookstate)).headers["Location"].removeprefix("./")

    async def has_failed():
        return "everything failed" in await read(hookstate, progress)

    await eventually(has_failed)
    assert "Down for repairs" in await read(hookstate, progress)
    front = await read(hookstate, "/")
    for expected in ("Status degraded", "Down for repairs", "The last good read was 13 min ago"):
        assert expected in front

    outage.clear()

    async def is_healthy():
        clock.advance(5)
        await hookstate.store.try_writing()  # the worker cannot hear the clock move
        return "Status healthy" in await read(hookstate, "/")

    await eventually(is_healthy)


async def test_the_button_needs_its_permission_rereads_the_app_and_is_limited(start, github, repo):
    hookstate = await start(rate_limit=2)
    reader = await hookstate.tenant("reader", "acme")
    runner = await hookstate.tenant("runner", "acme", permissions=("git.read", "reconcile.run"))
    github.app_permissions["deployments"] = "read"

    assert "Needs a key with reconcile.run" in await read(reader, "/")
    refused = await press_reconcile(reader)
    assert (refused.status, "reconcile.run" in refused.body) == (403, True)
    assert (await press_reconcile(runner, repository="labs/api")).status == 404
    assert (await press_reconcile(runner, repository="acme/web")).status == 303
    started = {run["job"] for run in await runner.every("/v1/reconcile-runs")}
    assert started == {"installations", "protection", "pulls"}
    await hookstate.idle()
    assert "deployments" in (await runner.get("/v1/app")).data["permissions"]

    limited = await press_reconcile(runner)
    assert (limited.status, "Retry-After" in limited.headers) == (429, True)
    assert (await runner.post("/v1/reconcile-runs", {"job": "pulls"})).status == 429
