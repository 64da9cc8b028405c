"""Starting and stopping `hookstate serve`. Each mistake gets one line, and no traceback."""

import asyncio
import base64
import os
import shutil
import signal
import socket
import stat
import uuid

import aiohttp
import pytest
from yarl import URL

from fixtures import signing
from fixtures.process import COMMAND, Deployment
from store import deliveries
from store.database import open_store
from tests.support.harness import Gateway, eventually

# Root may write anywhere, unless it gives up that privilege.
WITHOUT_PRIVILEGE = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


async def refusal(deployment, **changes):
    """The one line with which `serve` refuses to start."""
    result = await asyncio.wait_for(deployment.run("serve", **changes), 30)
    assert (result.code, result.out) == (1, ""), result.err
    [line] = result.err.splitlines()
    assert line.startswith("hookstate: ")
    return line


def database_of(deployment):
    return deployment.settings["DATABASE_URL"] or deployment.folder / "data/hookstate.db"


async def test_a_busy_port(deployment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = await refusal(deployment, PORT=port)

    assert f"127.0.0.1:{port}: Address already in use" in line
    assert "HOOKSTATE_PORT" in line


async def test_an_unwritable_data_folder(tmp_path):
    if WITHOUT_PRIVILEGE and not shutil.which("setpriv"):
        pytest.skip("as root, this needs setpriv")
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "in use").touch()
    folder.chmod(0o500)

    line = await refusal(Deployment(tmp_path, (*WITHOUT_PRIVILEGE, COMMAND)))

    assert f"cannot write to the data folder {folder}" in line
    assert "HOOKSTATE_DATA_DIR" in line


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        pytest.param({}, "HOOKSTATE_PRIVATE_KEY_FILE too", id="no-key"),
        pytest.param(
            {"PRIVATE_KEY": "-----BEGIN RSA PRIVATE KEY-----\nc2VjcmV0"},
            "cut short",
            id="cut-short",
        ),
    ],
)
async def test_a_missing_or_malformed_key(tmp_path, key, cause):
    line = await refusal(Deployment(tmp_path, APP_ID=1, GITHUB_API_URL="http://127.0.0.1:1"), **key)

    assert cause in line
    assert "HOOKSTATE_PRIVATE_KEY" in line
    assert "c2VjcmV0" not in line


async def test_a_database_from_a_newer_release_is_refused(deployment):
    (deployment.folder / "data").mkdir()
    async with open_store(database_of(deployment)) as store:
        newer = "UPDATE alembic_version SET version_num = '9999'"
        await store.write(lambda tx: tx.session.run(newer, {}))

    line = await refusal(deployment)

    assert "schema 9999, newer than" in line
    assert "upgrade hookstate" in line


async def test_github_accepts_a_key_that_was_mangled_on_its_way(deployment, github):
    """All the forms at once; the tests of settings take them one by one."""
    escaped = github.private_key.replace("\n", "\\n")
    mangled = base64.encodebytes(f'"{escaped}"'.encode()).decode().replace("\n", "\r\n")

    async def statuses():
        return {request.status for request in github.requests if request.status}

    async with deployment.server(PRIVATE_KEY=f"'{mangled}'"):
        assert await eventually(statuses) == {200}


@pytest.mark.sqlite
async def test_a_first_start_with_no_settings(tmp_path, github):
    data = tmp_path / "data"
    umask = os.umask(0)
    try:
        server = await Deployment(tmp_path, GITHUB_API_URL=github.url).server().start()
    finally:
        os.umask(umask)
    try:
        secret = github.webhook_secret = (data / "webhook-secret").read_text().strip()
        github.ping()
        assert await github.deliver(url=server.webhook_url) == [202]
        async with aiohttp.ClientSession() as session:
            assert (await Gateway(session, server.url, None).health())["status"] == "degraded"
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in data.iterdir()}
        empty = {path.name for path in data.iterdir() if not path.stat().st_size}
    finally:
        code = await server.stop(signal.SIGINT)

    said = (await server.process.stdout.read()).decode()
    assert code == 0
    assert len(secret) >= 32
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert {"webhook-secret", "hookstate.db", "hookstate.db-wal"} <= modes.keys() - empty
    assert {mode for name, mode in modes.items() if name not in empty} == {0o600}
    for expected in ("reconciling is off", "hookstate setup", str(data / "webhook-secret")):
        assert expected in said
    assert secret not in said + server.log.read_text()


async def test_sigterm_with_deliveries_in_flight(deployment, github):
    acknowledged, statuses = set(), set()

    async def keep_sending(session, url):
        while True:
            guid = str(uuid.uuid4())
            headers = signing.headers("ping", b"{}", github.webhook_secret, guid)
            try:
                async with session.post(url, data=b"{}", headers=headers) as answer:
                    statuses.add(answer.status)
                    acknowledged.add(guid)
            except aiohttp.ClientConnectionError:
                return

    async def is_busy():
        return len(acknowledged) > 100

    async with deployment.server() as server, aiohttp.ClientSession() as session:
        sending = asyncio.gather(*(keep_sending(session, server.webhook_url) for _ in range(16)))
        await eventually(is_busy)
        assert await server.stop() == 0
        await sending

    assert statuses == {202}
    assert "Traceback" not in server.log.read_text()
    async with open_store(database_of(deployment)) as store:
        # Neither lost after its 202, nor stored and left without an answer.
        assert {each.id for each in await store.read(deliveries.latest, None)} == acknowledged


async def test_sigterm_lets_a_delivery_finish_its_upload(deployment, github):
    async with deployment.server() as server:
        url = URL(server.webhook_url)
        headers = signing.headers("ping", b"{}", github.webhook_secret)
        headers |= {"Host": url.host, "Content-Length": 2, "Expect": "100-continue"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        reader, writer = await asyncio.open_connection(url.host, url.port)
        writer.write(f"POST {url.path} HTTP/1.1\r\n{lines}\r\n".encode())
        assert b" 100 " in await reader.readuntil(b"\r\n\r\n")

        async def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex((url.host, url.port)) != 0

        stopping = asyncio.create_task(server.stop())
        await eventually(has_stopped_listening)
        writer.write(b"{}")

        try:
            assert b" 202 " in await asyncio.wait_for(reader.readline(), 3)
        finally:
            writer.close()
        assert await stopping == 0
