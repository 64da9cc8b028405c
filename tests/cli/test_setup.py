"""`hookstate setup` as a process, with this test for a browser and the simulated GitHub."""

import asyncio
import html
import os
import re
import signal
import socket
import stat
import sys
from asyncio.subprocess import PIPE, STDOUT
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from fixtures.github import GitHub, faults
from hookstate.errors import Mistake
from hookstate.permissions import BUILD_PERMISSIONS
from hookstate.settings import load_settings, webhook_secret
from hookstate.setup.manifest import (
    ADMINISTRATION_EVENTS,
    LEAST_PERMISSIONS,
    NO_ADDRESS,
    SUBSCRIBED_EVENTS,
    checked_webhook_url,
    web_address,
)
from tests.support.harness import eventually

HOOKSTATE = Path(sys.executable).with_name("hookstate")
CONVERSION = "/app-manifests/{code}/conversions"
SECRET = "made-by-github"
STORED = Path("data/github-app.env")


async def fetch(url, form=None):
    """The status, text and redirect target of one page."""
    async with aiohttp.request(
        "POST" if form else "GET", url, data=form, allow_redirects=False
    ) as response:
        return response.status, await response.text(), response.headers.get("Location")


@dataclass
class Run:
    process: asyncio.subprocess.Process
    output: str
    url: str | None

    async def confirm_on_github(self):
        """Submits the page's form. Returns the address that GitHub sends the browser back to."""
        _, page, _ = await fetch(self.url)
        action, manifest = map(html.unescape, re.findall(r'(?:action|value)="([^"]*)"', page))
        _, _, back = await fetch(action, {"manifest": manifest})
        return URL(back)

    async def complete(self, back=None):
        status, page, _ = await fetch(back or await self.confirm_on_github())
        assert (status, await self.exit_code()) == (200, 0), self.output
        return page

    async def exit_code(self):
        self.output += (await self.process.stdout.read()).decode()
        return await self.process.wait()


@pytest.fixture
async def github():
    async with GitHub(webhook_secret=SECRET) as github:
        yield github


@pytest.fixture
async def start(github, tmp_path, monkeypatch):
    """Runs setup until it prints its page's address, or exits."""
    for name in [name for name in os.environ if name.startswith("HOOKSTATE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOOKSTATE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    processes = []

    async def start(*options, **settings):
        settings = {"GITHUB_API_URL": github.url} | settings
        environment = os.environ | {f"HOOKSTATE_{name}": text for name, text in settings.items()}
        process = await asyncio.create_subprocess_exec(
            HOOKSTATE,
            "setup",
            "--no-browser",
            *options,
            env=environment,
            stdout=PIPE,
            stderr=STDOUT,
        )
        processes.append(process)
        output = ""
        async for line in process.stdout:
            output += line.decode()
            if b"?state=" in line:
                return Run(process, output, line.decode().strip())
        return Run(process, output, None)

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_setup_stores_what_later_commands_need_and_shows_no_secret(github, start):
    run = await start("--name", 'Merge "<watch>"')
    page = await run.complete()

    settings = load_settings()
    assert (settings.app_id, settings.private_key) == (str(github.app_id), github.private_key)
    assert (settings.webhook_secret, settings.github_api_url) == (SECRET, github.url)
    assert [file.name for file in STORED.parent.iterdir()] == [STORED.name]
    assert stat.S_IMODE(STORED.stat().st_mode) == 0o600
    assert stat.S_IMODE(STORED.parent.stat().st_mode) == 0o700

    assert github.manifest["name"] == 'Merge "<watch>"'
    assert github.manifest["hook_attributes"] == {"url": NO_ADDRESS, "active": True}
    assert github.manifest["public"] is False
    for advice in ("--administration would add", "hookstate serve", "hookstate doctor"):
        assert advice in run.output
    for shown in (page, run.output):
        assert "merge-watch/installations/new" in shown
        assert SECRET not in shown
        assert github.private_key.splitlines()[3] not in shown


@pytest.mark.parametrize(
    ("options", "settings", "asked", "required", "events"),
    [
        pytest.param([], {}, LEAST_PERMISSIONS, LEAST_PERMISSIONS, SUBSCRIBED_EVENTS, id="least"),
        pytest.param(
            ["--for-builds"],
            {},
            BUILD_PERMISSIONS,
            BUILD_PERMISSIONS,
            SUBSCRIBED_EVENTS,
            id="builds",
        ),
        pytest.param(
            ["--for-builds"],
            {"REQUIRED_PERMISSIONS": "contents:write"},
            LEAST_PERMISSIONS | {"contents": "write"},
            {"contents": "write"},
            SUBSCRIBED_EVENTS,
            id="builds-as-the-operator-defines-them",
        ),
        pytest.param(
            ["--administration"],
            {},
            LEAST_PERMISSIONS | {"administration": "read"},
            LEAST_PERMISSIONS,
            SUBSCRIBED_EVENTS + ADMINISTRATION_EVENTS,
            id="administration",
        ),
    ],
)
async def test_permissions_and_events(github, start, options, settings, asked, required, events):
    await (await start(*options, **settings)).complete()
    assert github.app_permissions == asked
    assert github.app_events == github.events_allowed_by(asked) == sorted(events)
    assert load_settings().required_permissions == required


async def test_an_organization_on_enterprise_server(github, start):
    options = ["--org", "acme", "--public", "--webhook-url", "http://127.0.0.1:8080"]
    await (await start(*options, GITHUB_API_URL=f"{github.url}/api/v3/")).complete()
    _, form, exchange = (request.path for request in github.requests)
    assert form == "/organizations/acme/settings/apps/new"
    assert exchange.startswith("/api/v3/app-manifests/")
    assert github.webhook_url == "http://127.0.0.1:8080/webhooks/github"
    assert github.manifest["public"] is True


async def test_a_wrong_state_gets_nothing_and_does_not_end_the_run(github, start):
    run = await start()
    back = await run.confirm_on_github()
    for url in (
        back.update_query(state="wrong"),
        back.update_query(state="é"),
        back.without_query_params("state"),
        back.origin(),
    ):
        status, page, _ = await fetch(url)
        assert status == 403
        assert back.query["state"] not in page
    assert github.manifest_codes == {back.query["code"]}
    await run.complete(back)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        pytest.param(faults.HTML_502, "answered 502", id="bad-gateway"),
        pytest.param(faults.RESET, "the connection broke", id="reset"),
        pytest.param(faults.status(422, "Too many Apps"), "Too many Apps", id="refused"),
        pytest.param(faults.status(404), "does not know this code", id="unknown-code"),
        pytest.param(faults.status(200), "not a GitHub App", id="wrong-body"),
    ],
)
async def test_a_failed_exchange_can_be_retried(github, start, fault, cause):
    github.fail(fault, CONVERSION)
    run = await start()
    back = await run.confirm_on_github()
    status, page, _ = await fetch(back)
    assert status == 503
    assert f'<a href="{back.origin()}/?state={back.query["state"]}">Start again' in page
    await run.complete(back)
    for shown in (page, run.output):
        assert cause in shown
        assert back.query["code"] not in shown


async def test_a_key_that_cannot_be_stored_is_held_until_it_can(github, start):
    run = await start()
    back = await run.confirm_on_github()
    STORED.write_text("# from another run")
    status, page, _ = await fetch(back)
    assert (status, STORED.read_text()) == (503, "# from another run")
    assert "move it away" in page

    STORED.unlink()
    await run.complete(back)
    assert load_settings().private_key == github.private_key


async def test_ctrl_c_during_the_exchange_does_not_lose_the_key(github, start):
    gate = github.hold(CONVERSION)
    run = await start()
    back = await run.confirm_on_github()
    returning = asyncio.create_task(fetch(back))
    await gate.reached()
    run.process.send_signal(signal.SIGINT)

    async def has_stopped_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", URL(back).port)) != 0

    await eventually(has_stopped_listening)
    gate.release()
    await returning
    await run.exit_code()
    assert "Traceback" not in run.output
    assert load_settings().private_key == github.private_key


async def test_an_app_is_replaced_only_by_force_and_its_key_is_kept(github, start):
    await (await start()).complete()
    before = STORED.read_text()
    github.rotate_key()

    refused = await start()
    assert (refused.url, await refused.exit_code()) == (None, 1)
    assert "--force" in refused.output
    assert STORED.read_text() == before

    await (await start("--force", "--for-builds")).complete()
    settings = load_settings()
    assert settings.private_key == github.private_key
    assert settings.required_permissions == BUILD_PERMISSIONS
    assert [file.read_text() for file in STORED.parent.glob("github-app.env.*")] == [before]


async def test_a_secret_generated_earlier_gives_way_to_the_apps(start):
    generated, _ = webhook_secret(load_settings())
    await (await start()).complete()
    assert webhook_secret(load_settings())[0] == SECRET != generated


async def test_a_secret_is_made_when_github_gives_none(github, start):
    github.webhook_secret = None
    run = await start()
    await run.complete()
    assert len(load_settings().webhook_secret) == 64
    assert "GitHub gave no webhook secret" in run.output


async def test_a_setting_that_overrides_the_stored_one_is_pointed_out(start):
    run = await start(WEBHOOK_SECRET="older")
    await run.complete()
    assert "HOOKSTATE_WEBHOOK_SECRET in the environment overrides" in run.output


async def test_mistakes_are_found_before_github_is_involved(github, start):
    Path("file").touch()
    runs = {
        "--org is not": start("--org", "acme/web"),
        "--webhook-url": start("--webhook-url", "hookstate.example.com"),
        "another with --port": start("--port", str(github.port)),
        "HOOKSTATE_DATA_DIR": start(DATA_DIR="file"),
        "set up in the environment": start(APP_ID="1", PRIVATE_KEY=github.private_key),
        "made no TLS connection": start(GITHUB_API_URL=github.url.replace("http", "https")),
    }
    for cause, run in zip(runs, await asyncio.gather(*runs.values()), strict=True):
        assert (run.url, await run.exit_code()) == (None, 1)
        [line] = run.output.splitlines()
        assert cause in line
    assert github.requests == []


@pytest.mark.parametrize(
    ("api_url", "expected"),
    [
        ("https://api.github.com", "https://github.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
        ("https://git.example.com:8443/api/v3", "https://git.example.com:8443"),
        ("https://api.example.com/api/v3", "https://api.example.com"),
    ],
)
def test_web_address(api_url, expected):
    assert web_address(api_url) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://example.com/", "https://example.com/webhooks/github"),
        ("https://example.com/gateway/hook", "https://example.com/gateway/hook"),
    ],
)
def test_webhook_url(given, expected):
    assert checked_webhook_url(given, "https://api.github.com") == expected


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_a_webhook_url_that_github_cannot_reach(host):
    with pytest.raises(Mistake, match="delivery log"):
        checked_webhook_url(f"http://{host}:8080", "https://api.github.com")
