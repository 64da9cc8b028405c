"""Overload and a sick disk, against a real `hookstate serve` with a cap on its memory."""

import asyncio
import gzip
import os
import re
import resource
import sqlite3
import sys
import uuid
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio
from yarl import URL

from fixtures import signing
from fixtures.github import GitHub
from fixtures.process import Deployment
from ingest.uploads import LARGEST_BODY, MIB, UPLOAD_SECONDS
from store import deliveries
from store.database import open_store
from store.tenants import keys
from tests.support.harness import Gateway, eventually, new_database

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc"),
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.database,
]

SECRET = "a secret for tests"
# The kernel refuses the server more than the cap, which also counts memory never touched.
MEMORY_CAP, MOST_RESIDENT = 768 * MIB, 300 * MIB
# GitHub waits this long for an answer.
PATIENCE_SECONDS = 10
ROOM = MIB // 2


class Served(Gateway):
    def __init__(self, session, server, key, store, database):
        super().__init__(session, server.url, key)
        self.server, self.store, self.database = server, store, database
        self.pid, self.address = server.process.pid, URL(server.url)

    async def send(self, body=b"{}", event="ping", guid=None, headers=None):
        signed = signing.headers(event, body, SECRET, guid) | (headers or {})

        async def pieces():
            for start in range(0, len(body), MIB):
                yield memoryview(body)[start : start + MIB]

        signed["Content-Length"] = str(len(body))
        return await self.request("POST", "/webhooks/github", data=pieces(), headers=signed)

    @asynccontextmanager
    async def stalled(self, count, sent):
        """Connections that send these bytes and then nothing. Yields their readers."""
        connections = []
        try:
            for _ in range(count):
                reader, writer = await asyncio.open_connection(self.address.host, self.address.port)
                connections.append((reader, writer))
                writer.write(sent)
                await writer.drain()
            yield [reader for reader, _ in connections]
        finally:
            for _, writer in connections:
                writer.transport.abort()

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self.database, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def disk_nearly_full(self, log_too=False):
        """No file may grow past ROOM. Commits go to the write-ahead log, which starts empty."""
        with closing(sqlite3.connect(self.database)) as connection:
            assert connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
        logged = self.server.log.stat().st_size
        if log_too:
            os.truncate(self.server.log, ROOM)
        before = resource.prlimit(self.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (ROOM, before[1]))
        try:
            yield
        finally:
            resource.prlimit(self.pid, resource.RLIMIT_FSIZE, before)
            if log_too:
                os.truncate(self.server.log, logged)

    async def health_status(self):
        answer = await self.get("/v1/health/ingestion")
        return answer.status, answer.body["data"]["status"]

    def peak_resident(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_server(tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("limits"), new_database()
    database = url or folder / "data/hookstate.db"
    deployment = Deployment(folder, WEBHOOK_SECRET=SECRET, DATABASE_URL=url)
    async with (
        deployment.server() as server,
        open_store(database) as store,
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PATIENCE_SECONDS)) as session,
    ):
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        _, key = await store.write(keys.create, "tests", "default", ["git.read"])
        yield Served(session, server, key, store, database)


@pytest_asyncio.fixture(loop_scope="module")
async def served(shared_server):
    """Whatever a test does to it, the server stays small, logs no traceback and serves on."""
    log = shared_server.server.log
    logged_before = log.stat().st_size
    # Starts the kernel's record of peak memory afresh.
    Path(f"/proc/{shared_server.pid}/clear_refs").write_text("5")
    yield shared_server
    assert (await shared_server.send()).status == 202
    assert shared_server.peak_resident() < MOST_RESIDENT
    assert b"Traceback" not in log.read_bytes()[logged_before:]


def head(length):
    """The start of a delivery from someone who does not know the secret."""
    headers = signing.headers("ping", b"", "a guess") | {"Host": "x", "Content-Length": length}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /webhooks/github HTTP/1.1\r\n{lines}\r\n".encode()


def incompressible(size):
    """A payload that takes at least `size` bytes to store, and twice that to send."""
    return b'{"zen":"%b"}' % os.urandom(size).hex().encode()


async def status_from(reader, seconds=PATIENCE_SECONDS):
    return int((await asyncio.wait_for(reader.readline(), seconds)).split()[1])


async def test_an_announced_excess_is_refused_before_it_is_sent(served):
    async with served.stalled(1, head(10**12)) as [reader]:
        assert await status_from(reader) == 413


async def test_slow_senders_keep_nobody_waiting(served):
    async with served.stalled(150, head(1000) + b"{"), served.stalled(150, head(1000)[:50]):
        assert (await served.send()).status == 202
        assert (await served.get("/v1/installations")).status == 200


async def test_stalled_uploads_give_up_their_memory_to_a_prompt_one(served):
    async with served.stalled(20, head(LARGEST_BODY) + bytes(20 * MIB)) as readers:
        assert (await served.send(b"{}".ljust(LARGEST_BODY))).status == 202
        assert [await status_from(reader) for reader in readers] == [503] * 20


@pytest.mark.soak
async def test_a_body_that_never_ends_is_given_up(served):
    async with served.stalled(1, head(1000) + b"{") as [reader]:
        assert await status_from(reader, UPLOAD_SECONDS * 2) == 503


@pytest.mark.soak
async def test_headers_that_never_end_are_given_up(served):
    async with served.stalled(1, head(1000)[:50]) as [reader]:
        await asyncio.wait_for(reader.read(), 90)
        assert reader.at_eof()


async def test_many_large_bodies_at_once_are_kept_or_refused(served):
    body, guids = b"{}".ljust(20 * MIB), [str(uuid.uuid4()) for _ in range(16)]

    answers = await asyncio.gather(*(served.send(body, guid=guid) for guid in guids))

    statuses = {guid: answer.status for guid, answer in zip(guids, answers, strict=True)}
    accepted = {guid for guid in guids if statuses[guid] == 202}
    assert set(statuses.values()) <= {202, 503}
    assert accepted
    assert await served.store.read(deliveries.recorded, guids) == accepted


@pytest.mark.parametrize("opening", [b"[", b'{"a":'], ids=["lists", "objects"])
async def test_deep_nesting_gets_400(served, opening):
    for start in (b"", b'{"unused":', b'{"repository":{"unused":', b'{"action":1,"unused":'):
        answer = await served.send(start + opening * 1_000_000, "push")
        assert answer.refusal == (400, "bad_request"), start


async def test_a_compressed_body_is_never_unpacked(served):
    # Members of a gzip file can be strung together: this is a GiB in a MiB.
    bomb = gzip.compress(b" " * MIB) * 1024

    for encoding in ("gzip", "deflate", "br", "zstd"):
        answer = await served.send(bomb, headers={"Content-Encoding": encoding})
        assert answer.refusal == (400, "bad_request"), encoding


@pytest.mark.parametrize("filling", [b"%41", b"="], ids=["all-escapes", "all-equals-signs"])
async def test_the_largest_form_is_decoded_in_little_memory(served, filling):
    start, end = b"payload=%7B%22zen%22:%22", b"%22%7D"
    form = start + filling * ((LARGEST_BODY - len(start + end)) // len(filling)) + end

    assert (await served.send(form, headers={"Content-Type": signing.FORM})).status == 202


async def test_the_largest_body_of_the_wrong_shape_is_kept_in_little_memory(served):
    body = b'{"unused":[%b{}]}' % (b"{}," * (LARGEST_BODY // 3 - 10))

    assert (await served.send(body, "pull_request")).status == 202


@pytest.mark.sqlite
async def test_bytes_that_wait_for_the_disk_are_bounded(served):
    body, sending = incompressible(4 * MIB), []

    async def one_more_is_refused():
        sending.append(asyncio.create_task(served.send(body)))
        await asyncio.wait(sending[-1:], timeout=0.05)
        return any("too many" in str(each.result().body) for each in sending if each.done())

    with served.locked():
        await eventually(one_more_is_refused)

    assert {answer.status for answer in await asyncio.gather(*sending)} <= {202, 503}
    assert (await served.send(body)).status == 202


@pytest.mark.sqlite
async def test_a_locked_database_gives_503_in_time_and_recovers(served):
    guids = [str(uuid.uuid4()) for _ in range(50)]

    with served.locked():
        answers = await asyncio.gather(*(served.send(guid=guid) for guid in guids))
        assert {answer.refusal for answer in answers} == {(503, "store_unavailable")}
        assert (await served.get("/v1/installations")).status == 200

    answers = await asyncio.gather(*(served.send(guid=guid) for guid in guids))
    assert {answer.status for answer in answers} == {202}
    assert await served.health_status() == (200, "degraded")


@pytest.mark.sqlite
async def test_a_full_disk_gives_503_and_loses_nothing_acknowledged(served):
    github = GitHub()
    with github.quietly():
        repo = github.install("acme").add_repository("web")
    numbers = [repo.open_pull().number for _ in range(30)]

    async def send_all():
        return [(await served.send(d.body, d.event, d.guid)).status for d in github.outbox]

    async def stored():
        return [each["number"] for each in await served.every("/v1/repositories/acme/web/pulls")]

    with served.disk_nearly_full():
        statuses = await send_all()
        assert set(statuses) == {202, 503}
        assert await stored() == [n for n, s in zip(numbers, statuses, strict=True) if s == 202]

    assert await send_all() == [200 if status == 202 else 202 for status in statuses]
    assert await stored() == numbers
    assert await served.health_status() == (200, "degraded")
    with closing(sqlite3.connect(served.database)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.sqlite
async def test_a_disk_with_no_room_at_all_is_unhealthy(served):
    async def is_unhealthy():
        await served.send()
        return await served.health_status() == (503, "unhealthy")

    with served.disk_nearly_full():
        while (await served.send()).status == 202:
            pass
        assert await eventually(is_unhealthy)


@pytest.mark.sqlite
async def test_a_disk_with_no_room_for_a_delivery_is_unhealthy(served):
    with served.disk_nearly_full():
        assert (await served.send(incompressible(2 * ROOM))).status == 503
        assert await served.health_status() == (503, "unhealthy")


@pytest.mark.sqlite
async def test_a_log_on_the_full_disk_changes_no_answer(served):
    with served.disk_nearly_full(log_too=True):
        assert (await served.send()).status == 202
        assert (await served.send(incompressible(2 * ROOM))).status == 503


async def test_headers_that_never_end_are_cut_off(served):
    reader, writer = await asyncio.open_connection(served.address.host, served.address.port)
    writer.write(b"POST /webhooks/github HTTP/1.1\r\n" + b"X-Pad: %s\r\n" % (b"x" * 4000) * 10)
    with suppress(ConnectionError):
        assert await asyncio.wait_for(reader.read(), 5) == b""
    writer.close()
