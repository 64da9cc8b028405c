"""Reaching GitHub through proxies and private CAs, and what doctor says when that fails."""

import json
import socket
from datetime import UTC, datetime

import aiohttp
import pytest
from aiohttp import web
from aiohttp.client_reqrep import ConnectionKey

from fixtures.github import faults
from hookstate.connections import github_for, store_for
from hookstate.doctor.app_checks import app_checks
from hookstate.doctor.probe import probe
from hookstate.errors import Mistake
from hookstate.obstacles import require_reachable
from hookstate.proxy import proxy_for
from hookstate.settings import Settings
from ingest.shapes import Ref
from reconcile.github.failures import Unreachable
from reconcile.github.network import unreachable
from tests.support.github_client import by_graphql, by_rest, client_of
from tests.support.networks import PrivateCA

pytestmark = pytest.mark.sqlite


async def test_only_a_proxy_reaches_github(
    deployment, network, github, repo, tmp_path, monkeypatch
):
    repo.add_ruleset()
    ca = PrivateCA(tmp_path)
    proxy = await network.forward_proxy(await network.reverse_proxy(tls=ca.tls()), "bot:p@ss/2")
    (tmp_path / "netrc").write_text("default login someone password else\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTPS_PROXY", f"bot:p%40ss%2F2@{proxy}")
    monkeypatch.setenv("SSL_CERT_FILE", str(ca.file))

    result = await deployment.run(
        "doctor", "--json", GITHUB_API_URL=f"https://{network.dead_end()}"
    )

    statuses = {each["name"]: each["status"] for each in json.loads(result.out)["data"]["checks"]}
    assert statuses["Clock"] == statuses["GitHub App: acme/web"] == "pass"
    assert not any("Basic" in str(request.headers) for request in github.requests)


@pytest.mark.parametrize(
    ("address", "no_proxy", "is_proxied"),
    [
        ("https://git.corp.test/api/v3", "", True),
        ("https://git.corp.test/api/v3", "localhost, .CORP.test", False),
        ("https://git.corp.test/api/v3", "*.corp.test", False),
        ("https://git.corp.test/api/v3", '"a.test git.corp.test:443"', False),
        ("https://git.corp.test/api/v3", "orp.test,git.corp.test:80,10.0.0.0/8", True),
        ("https://git.corp.test/api/v3", "*", False),
        ("https://10.1.2.3/api/v3", "10.0.0.0/8", False),
        ("https://10.1.2.3/api/v3", "192.168.0.0/16", True),
        ("https://10.1.2.3/api/v3", "localhost;10.*", False),
        ("https://192.168.10.1/api/v3", "10.*", True),
        ("https://[fd00::1]/api/v3", "[fd00::1]", False),
        ("https://[fd00::1]:8443/api/v3", "[fd00::1]:8443", False),
        ("https://git.corp.test/api/v3", "https://git.corp.test/", False),
        ("https://git.corp.test/api/v3", "'a.test','corp.test.'", False),
        ("https://git.corp.test/api/v3", ",., ,", True),
        ("http://git.corp.test/api/v3", "", False),
    ],
)
async def test_no_proxy_as_people_write_it(network, monkeypatch, address, no_proxy, is_proxied):
    monkeypatch.setenv("https_proxy", "http://proxy.test:3128/\r")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.setenv("no_proxy", "")
    assert str(proxy_for(address)) == ("http://proxy.test:3128/" if is_proxied else "None")


@pytest.mark.parametrize(
    "proxy", ["socks5://bot:hunter2@proxy.test", "bot:hunter2/x@proxy.test", "bot:2#hunter2@p.test"]
)
async def test_an_unusable_proxy_is_named_without_its_password(network, monkeypatch, proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(Mistake, match="HTTPS_PROXY") as mistake:
        proxy_for("https://git.corp.test")
    assert "hunter2" not in str(mistake.value)


async def test_behind_a_reverse_proxy_every_call_uses_our_address(connected, network, github, repo):
    with github.quietly():
        repos = [repo, *(repo.installation.add_repository(f"r{n}") for n in range(100))]
    repo.rename("site")
    api = await connected(await network.reverse_proxy("/github") + "/api/v3")
    client = client_of(api, repo)

    for _ in ("fresh", "from the cache"):
        listed = await client.all("/installation/repositories", Ref, "repositories")
        assert listed == [Ref(each.id) for each in repos]
    assert await client.get("/repos/acme/web", Ref) == Ref(repo.id)
    assert await by_rest(api, repo)
    assert await by_graphql(api, repo)

    assert {request.status for request in github.requests} == {200, 201, 301, 304}
    assert {request.headers.get("Via") for request in github.requests} == {"proxy"}


async def test_no_redirect_leads_to_another_host(connected, network, github):
    for path in ("/app?ticket=hunter2", "/repos/acme/web"):
        url = await network.answering(status=302, headers={"Location": github.url + path})
        with pytest.raises(Unreachable, match=f"redirects to {github.url}$"):
            await (await connected(url)).app.get("/app", Ref)
    assert github.requests == []


@pytest.mark.parametrize(
    "first",
    [
        pytest.param({"status": 520}, id="nonstandard-status"),
        pytest.param({"status": 304}, id="not-modified-unasked"),
        pytest.param({"status": 203, "text": '{"id": 7}'}, id="transformed"),
        pytest.param({"status": 404, "text": "<html>nginx</html>"}, id="its-own-404"),
        pytest.param({"text": "<html>Sign in</html>", "content_type": "text/html"}, id="html-200"),
        pytest.param({"text": '{"id": ', "content_type": "application/json"}, id="cut-short"),
        pytest.param({"text": '{"id": 7}', "content_type": "text/plain"}, id="mislabelled"),
    ],
)
async def test_what_a_proxy_may_answer_is_survived(connected, network, first):
    answers = [web.Response(**first), web.json_response({"id": 7})]

    async def answer(_):
        return answers.pop(0)

    api = await connected(await network.server(answer))
    assert await api.app.get("/app", Ref) == Ref(7)


async def test_doctor_names_what_stands_in_the_way(network, github, tmp_path, monkeypatch):
    async def expect(url, message, fix, **environment):
        app = {"app_id": str(github.app_id), "private_key": github.private_key}
        settings = Settings(data_dir=tmp_path, github_api_url=url, **app)
        with monkeypatch.context() as patch:
            # The system's bundle is slow to load, and has no part in this.
            for name, value in ({"SSL_CERT_FILE": ca.file} | environment).items():
                patch.setenv(name, str(value))
            async with github_for(settings, store) as api:
                [check] = app_checks(await probe(store, api), url)
        assert (check.name, check.status) == ("GitHub", "fail")
        assert message in check.message
        assert fix in check.fix
        assert "hunter2" not in repr(check)

    ca, address = PrivateCA(tmp_path), "HOOKSTATE_GITHUB_API_URL"
    private = await network.reverse_proxy(tls=ca.tls())
    misnamed = await network.reverse_proxy(tls=ca.tls("git.corp.test"))
    past = {"not_after": datetime(2020, 1, 1, tzinfo=UTC)}
    expired = await network.reverse_proxy(tls=ca.tls(**past))
    sign_in = await network.answering(status=302, headers={"Location": "/login?to=hunter2"})
    guarded = await network.forward_proxy(private, "bot:right")
    async with store_for(Settings(data_dir=tmp_path)) as store:
        for file, fix in [
            ("", "set SSL_CERT_FILE"),
            (tmp_path / "none", "none', which is not a PEM file"),
            (PrivateCA(tmp_path / "other").file, "Add the certificate"),
        ]:
            await expect(private, "certificate of", fix, SSL_CERT_FILE=file)
        await expect(misnamed, "mismatch", "a host that the certificate names")
        await expect(expired, "has expired", "renew")
        await expect(github.url.replace("http", "https"), "no TLS", "scheme and port")
        await expect(f"http://{network.dead_end()}", "takes no connection", "set HTTP_PROXY")
        await expect(f"{github.url}/v3", "404", address)
        await expect(sign_in, "redirects", address)
        await expect(await network.answering(status=401, text="<p>Who?"), "other than", address)
        await expect(await network.answering(text="{}"), "unexpected shape", address)
        for proxy, message, fix in [
            (network.dead_end(), "proxy takes no connection", "port in HTTPS_PROXY"),
            (guarded, "407", "NAME:PASSWORD"),
            (await network.forward_proxy(None), "403", "let GitHub's host through"),
        ]:
            await expect(private, message, fix, HTTPS_PROXY=f"http://bot:hunter2@{proxy}")
        await expect(github.url, "407", "HTTP_PROXY", HTTP_PROXY=f"http://bot:hunter2@{guarded}")
        github.fail(faults.ip_allow_list, "/app", times=2)
        await expect(github.url, "IP allow list", "GitHub's own reason")


async def test_setup_finds_what_stands_in_the_way_before_an_app_is_made(
    network, github, tmp_path, monkeypatch
):
    ca = PrivateCA(tmp_path)
    private = await network.reverse_proxy(tls=ca.tls())
    for url, fix in [
        (private, "SSL_CERT_FILE"),
        (f"http://{network.dead_end()}", "HTTP_PROXY"),
        (await network.answering(text="<p>Sign in"), "API's own address"),
        (await network.answering(status=404, text="<p>nginx"), "API's own address"),
    ]:
        with pytest.raises(Mistake, match=fix):
            await require_reachable(url)

    monkeypatch.setenv("SSL_CERT_FILE", str(ca.file))
    monkeypatch.setenv("HTTPS_PROXY", await network.forward_proxy(private))
    await require_reachable(f"https://{network.dead_end()}")
    assert [request.status for request in github.requests] == [401]


def test_a_name_that_does_not_resolve_is_told_from_a_closed_port():
    key = ConnectionKey("git.corp.test", 443, *[None] * (len(ConnectionKey._fields) - 2))
    failure = unreachable(aiohttp.ClientConnectorDNSError(key, socket.gaierror()))
    assert (failure.obstacle, str(failure).split()[-1]) == ("unknown_host", "git.corp.test")
