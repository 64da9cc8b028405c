"""A hookstate server on its own core, and a gateway's view of it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from benchmarks import machine
from benchmarks.stored import Database
from benchmarks.tape import SECRET
from fixtures.github import GitHub
from fixtures.process import COMMAND, Deployment, Server, app_settings
from store.database import Store, open_store
from store.queries import operations
from store.tenants import keys
from store.vocabulary import DEFAULT_FACTORY, JOB_NAMES, KEY_PERMISSIONS, JobName

PATIENCE_SECONDS = 600
GITHUB_LATENCY_SECONDS = 0.1


def sweeping_every(seconds: float) -> dict[str, float]:
    return {f"{job.upper()}_INTERVAL": seconds for job in JOB_NAMES}


# Sweeps run at the start, and then only when asked for, so that requests can be told apart.
NO_TIMERS = sweeping_every(10**6)
# The simulated GitHub has no limits by the minute, unless a benchmark turns them on.
UNPACED = {"GITHUB_LIMIT_FACTOR": 1000}


def sqlite_file(folder: Path) -> Path:
    return folder / "data/hookstate.db"


def lift_quotas(github: GitHub) -> None:
    """Sweeps stop at half the quota, and a benchmark cannot wait for the next hour."""
    for installation in github.installations.values():
        for quota in installation.quota.values():
            quota.limit = 10**7


async def until(condition: Callable[[], Awaitable[object]], pause: float = 0.1) -> None:
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not await condition():
            await asyncio.sleep(pause)


@dataclass
class Hookstate:
    deployment: Deployment
    server: Server
    database: Database
    store: Store
    session: aiohttp.ClientSession
    key: str = ""

    async def new_key(self, factory: str) -> str:
        _, secret = await self.store.write(keys.create, "benchmark", factory, KEY_PERMISSIONS)
        return secret

    async def request(self, method: str, path: str, key: str = "", **options: Any) -> bytes:
        headers = {"Authorization": f"Bearer {key or self.key}"} | options.pop("headers", {})
        url = self.server.url + path
        async with self.session.request(method, url, headers=headers, **options) as answer:
            body = await answer.read()
        if answer.status >= 300:
            raise RuntimeError(f"{method} {path} answered {answer.status}: {body[:200]!r}")
        return body

    async def get(self, path: str, **params: str | float) -> Any:
        return msgspec.json.decode(await self.request("GET", path, params=params))

    async def seconds_for(self, method: str, path: str, key: str = "", **options: Any) -> float:
        began = time.perf_counter()
        await self.request(method, path, key, **options)
        return time.perf_counter() - began

    async def feed_head(self) -> str:
        return (await self.get("/v1/events", cursor="now"))["pagination"]["cursor"]

    async def reconcile(self, job: JobName) -> None:
        """One full run, at the priority that the timers give it."""
        started = await self.request("POST", "/v1/reconcile-runs", json={"job": job})
        path = f"/v1/reconcile-runs/{msgspec.json.decode(started)['data']['id']}"

        async def has_succeeded() -> bool:
            run = (await self.get(path))["data"]
            if run["status"] == "failed":
                raise RuntimeError(f"the {job} run failed: {run['errors'][:1]}")
            return run["status"] == "succeeded"

        await until(has_succeeded)

    async def idle(self, horizon: float = 10) -> None:
        """Until every job has run once, and no work is in hand or due within `horizon` seconds."""

        async def is_quiet() -> bool:
            jobs = (await self.store.read(operations.progress)).jobs.values()
            is_busy = await self.store.read(operations.has_work_within, horizon)
            return all(job.finished_at for job in jobs) and not is_busy

        await until(is_quiet, pause=0.25)

    def peak_megabytes(self) -> float:
        return machine.peak_megabytes(self.server.process.pid)


@asynccontextmanager
async def serving(
    folder: Path,
    github: GitHub | None = None,
    postgres: str | None = None,
    command: Sequence[str] = (COMMAND,),
    **settings: object,
) -> AsyncIterator[Hookstate]:
    """With default settings, and its log in a file. Without `github`, reconciling is off."""
    folder.mkdir(exist_ok=True)
    credentials = app_settings(github) if github else {"WEBHOOK_SECRET": SECRET}
    settings = UNPACED | credentials | settings
    deployment = Deployment(folder, command, DATABASE_URL=postgres, **settings)
    database = postgres or sqlite_file(folder)
    async with (
        deployment.server(*machine.ON_SERVER_CORE) as server,
        open_store(database) as store,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        hookstate = Hookstate(deployment, server, database, store, session)
        hookstate.key = await hookstate.new_key(DEFAULT_FACTORY)
        yield hookstate
