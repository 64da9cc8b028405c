"""examples/gateway.py, run as processes of its own."""

import asyncio
import os
import random
import runpy
import signal
import sys
from collections import defaultdict
from contextlib import AsyncExitStack
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest
from aiohttp import ClientSession, web

from fixtures.github import BUILD_PERMISSIONS
from tests.support.clock import MovableClock
from tests.support.harness import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
CLAIM_SECONDS = 2
# The example as its user would finish it. A build lasts as long as one call to a build server.
WITH_A_BUILD = """
import asyncio, os, aiohttp, gateway

async def build(trigger, token):
    async with aiohttp.request("POST", os.environ["BUILDER"], json=trigger, raise_for_status=True):
        pass

gateway.build = build
gateway.CLAIM_SECONDS = int(os.environ.get("CLAIM_SECONDS", gateway.CLAIM_SECONDS))
gateway.MOST_ATTEMPTS = int(os.environ.get("MOST_ATTEMPTS", gateway.MOST_ATTEMPTS))
asyncio.run(gateway.main())
"""


class Copy:
    """One gateway process, in an empty folder."""

    def __init__(self, folder, github, url, key, program=("-m", "gateway"), **variables):
        (folder / "app.pem").write_text(github.private_key)
        self.folder, self.program = folder / "gateway", program
        self.folder.mkdir(exist_ok=True)
        self.environment = os.environ | {
            "PYTHONPATH": str(EXAMPLES),
            "HOOKSTATE_URL": url,
            "HOOKSTATE_KEY": key,
            "GITHUB_API_URL": github.url,
            "GITHUB_APP_ID": str(github.app_id),
            "GITHUB_PRIVATE_KEY_FILE": str(folder / "app.pem"),
            **{name: str(value) for name, value in variables.items()},
        }

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            sys.executable, *self.program, cwd=self.folder, env=self.environment, stdout=-1
        )
        return self

    async def stop(self, how=signal.SIGKILL):
        assert self.process.returncode is None, "the gateway ended by itself"
        self.process.send_signal(how)
        await self.process.communicate()

    async def next_line(self):
        return (await asyncio.wait_for(self.process.stdout.readline(), 20)).decode().strip()

    __aenter__ = start

    async def __aexit__(self, *_):
        await self.stop()
        assert not list(self.folder.iterdir())


async def builder(aiohttp_server, build):
    app = web.Application()
    app.router.add_post("/", build)
    return (await aiohttp_server(app)).make_url("/")


async def test_each_conflict_gets_one_narrow_token_past_many_that_are_refused(
    start, github, repo, tmp_path
):
    github.unknown_reads = 0
    with github.quietly():
        labs = github.install("labs", BUILD_PERMISSIONS | {"contents": "read"})
        pending = labs.add_repository("site")
        for _ in range(4):
            pending.open_pull(conflicting=True)
    hookstate = await start(rate_limit=3)
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})

    async def builds_a_new_conflict(copy):
        pull = repo.open_pull(conflicting=True)
        await github.deliver()
        while (line := await copy.next_line()) == "no: repository_permissions_pending":
            pass
        assert line == f"build: acme/web#{pull.number} {pull.head_sha}"

    # The second copy knows nothing of the first, and yet does not repeat its build.
    for _ in range(2):
        async with Copy(tmp_path, github, hookstate.url, hookstate.key) as copy:
            await builds_a_new_conflict(copy)

    narrowed = [token for token in github.tokens if token.repository_ids]
    assert [(token.repository_ids, token.permissions["contents"]) for token in narrowed] == [
        ({repo.id}, "write")
    ] * 2


async def test_a_build_that_fails_or_leaves_the_conflict_is_tried_three_times(
    start, github, repo, tmp_path, aiohttp_server
):
    github.unknown_reads, github.machine_time = 0, MovableClock()
    repo.open_pull(conflicting=True)
    hookstate = await start()
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    attempts = asyncio.Queue()

    async def build(request):
        trigger = await request.json()
        attempt = trigger["claim"]["attempt"]
        attempts.put_nowait((trigger["pullRequest"], attempt))
        return web.Response(status=200 if attempt == 1 else 500)

    async def lapses_within_a_minute():
        [held] = await hookstate.triggers(claimed="true")
        expires_at = datetime.fromisoformat(held["claim"]["expiresAt"]).timestamp()
        return expires_at < github.machine_time() + 61

    url = await builder(aiohttp_server, build)
    program = "-c", WITH_A_BUILD
    async with Copy(tmp_path, github, hookstate.url, hookstate.key, program, BUILDER=url):
        async with asyncio.timeout(20):
            assert await attempts.get() == (1, 1)
            await eventually(lapses_within_a_minute)
            await github.machine_time.skip(hookstate, 61)
            assert [await attempts.get() for _ in range(2)] == [(1, 2), (1, 3)]
            repo.open_pull(conflicting=True)
            await github.deliver()
            assert await attempts.get() == (2, 1)


async def test_a_claim_that_is_told_to_wait_is_made_again_in_its_turn(aiohttp_server):
    asked = []

    async def limited(request):
        asked.append(await request.json())
        if len(asked) == 1:
            return web.json_response({"error": {}}, status=429, headers={"Retry-After": "0"})
        return web.json_response({"data": "claimed"})

    gateway = runpy.run_path(str(EXAMPLES / "gateway.py"))["Gateway"]
    async with ClientSession(await builder(aiohttp_server, limited)) as session:
        assert await gateway(session, None).claim("/", "one", 5) == {"data": "claimed"}
    assert asked[0] == asked[1]


@pytest.mark.postgres
async def test_copies_killed_at_random_build_every_conflict_and_never_share_one(
    deployment, github, repo, tmp_path, aiohttp_server
):
    chance = random.Random(1)
    github.unknown_reads = 0
    pulls = [repo.open_pull(conflicting=True) for _ in range(12)]
    github.forget()
    key = await deployment.create_key("git.read", "conflicts.claim")
    await deployment.run("factories", "set", "default", "--resolve-conflicts")
    claims, building, overlaps = defaultdict(list), set(), []
    begun, may_finish = asyncio.Queue(), asyncio.Event()

    async def build(request):
        """The handler is cancelled when the gateway that called it dies or gives up."""
        trigger = await request.json()
        pull = repo.pulls[trigger["pullRequest"]]
        claims[pull].append(trigger["claim"])
        if pull in building:
            overlaps.append(pull)
        building.add(pull)
        begun.put_nowait(None)
        try:
            if chance.random() < 0.5:
                await may_finish.wait()
            pull.merge_base_in()
        finally:
            building.discard(pull)
        return web.Response()

    async def kill(victim):
        await victim.stop(signal.SIGKILL)
        await victim.start()

    async def all_built():
        github.webhook_url = chance.choice(servers).webhook_url
        await github.deliver()
        return not any(pull.conflicting for pull in pulls)

    variables = {
        "BUILDER": await builder(aiohttp_server, build),
        "CLAIM_SECONDS": CLAIM_SECONDS,
        "MOST_ATTEMPTS": 99,
    }
    async with AsyncExitStack() as running:
        servers = [
            await running.enter_async_context(deployment.server(RATE_LIMIT=10**6)) for _ in range(2)
        ]
        copies = [
            await running.enter_async_context(
                Copy(tmp_path, github, servers[n % 2].url, key, ("-c", WITH_A_BUILD), **variables)
            )
            for n in range(3)
        ]
        for victim in chance.sample(servers + copies, k=5):
            await asyncio.wait_for(begun.get(), 60)
            await kill(victim)
        may_finish.set()
        await eventually(all_built, seconds=90)

    assert overlaps == []
    assert any(len(held) > 1 for held in claims.values())
    for held in claims.values():
        assert all(first["attempt"] < second["attempt"] for first, second in pairwise(held))
