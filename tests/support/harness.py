"""The real service in the test's own process, on a real socket, seen as a gateway sees it."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp

from fixtures import signing
from fixtures.postgres import create_database
from fixtures.process import app_settings
from hookstate.server import app as server
from hookstate.settings import Settings
from store.queries import operations
from store.tenants import keys
from store.vocabulary import KEY_PERMISSIONS
from tests.support.forked import ForkedDeployment

POSTGRES = os.environ.get("HOOKSTATE_TEST_POSTGRES")
NEVER = 10**6


def new_database():
    """A PostgreSQL URL under `make test-postgres`; otherwise None, which means SQLite."""
    return create_database(POSTGRES) if POSTGRES else None


async def eventually(probe, seconds=15):
    """The first true value that the async `probe` gives."""
    deadline = asyncio.get_running_loop().time() + seconds
    while not (value := await probe()):
        assert asyncio.get_running_loop().time() < deadline, f"still {value!r} after {seconds} s"
        await asyncio.sleep(0.02)
    return value


@dataclass
class Answer:
    status: int
    headers: Any
    body: Any

    @property
    def data(self):
        assert self.status < 300, self.body
        return self.body["data"]

    @property
    def error(self):
        return self.body["error"]

    @property
    def refusal(self):
        return self.status, self.error["code"]


class Gateway:
    """A client of the API with one key."""

    def __init__(self, session, url, key):
        self.session, self.url, self.key = session, url, key

    async def request(self, method, path, *, headers=None, **options):
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        headers = authorization | (headers or {})
        async with self.session.request(method, self.url + path, headers=headers, **options) as r:
            is_json = r.content_type == "application/json"
            return Answer(r.status, r.headers, await (r.json() if is_json else r.text()))

    async def get(self, path, **params):
        return await self.request("GET", path, params=params)

    async def post(self, path, body=None):
        return await self.request("POST", path, json=body)

    async def put(self, path, body):
        return await self.request("PUT", path, json=body)

    async def every(self, path, **params):
        """All the items of a list, or of the feed."""
        items = []
        while True:
            page = await self.get(path, **params)
            items += page.data
            params["cursor"] = page.body["pagination"]["cursor"]
            if not page.data or not params["cursor"]:
                return items

    async def triggers(self, **params):
        return await self.every("/v1/conflict-triggers", **params)

    async def events(self, **params):
        return await self.every("/v1/events", **params)

    async def event_types(self, **params):
        return [event["type"] for event in await self.events(**params)]

    async def cursor(self):
        return (await self.get("/v1/events", cursor="now")).body["pagination"]["cursor"]

    async def pull(self, repo, number):
        return (await self.get(f"/v1/repositories/{repo.full_name}/pulls/{number}")).data

    async def head_moves(self, repo, number):
        return await self.every(f"/v1/repositories/{repo.full_name}/pulls/{number}/head-moves")

    async def access(self, repo):
        return (await self.get(f"/v1/repositories/{repo.full_name}/access")).data

    async def health(self):
        return (await self.get("/v1/health/ingestion")).body["data"]

    async def verify(self, trigger):
        return await self.post(f"/v1/conflict-triggers/{trigger['id']}/verify")

    async def reconcile(self, job, **scope):
        """Start a run, and return it once it has finished."""
        run = (await self.post("/v1/reconcile-runs", {"job": job, **scope})).data

        async def finished():
            now = (await self.get(f"/v1/reconcile-runs/{run['id']}")).data
            return now if now["finishedAt"] else None

        return await eventually(finished)


class Hookstate(Gateway):
    """A running service, with a key of the default factory that may do everything."""

    def __init__(self, session, url, key, service, deployment):
        super().__init__(session, url, key)
        self.service, self.store, self.deployment = service, service.store, deployment
        self.webhook_url = f"{url}/webhooks/github"
        self.cli = deployment.run

    def with_key(self, key):
        return Gateway(self.session, self.url, key)

    async def tenant(self, name, *links, permissions=("git.read",), resolve_conflicts=False):
        """A new factory, seen through a key of its own."""
        change = {"links": links, "resolveConflicts": resolve_conflicts}
        assert (await self.put(f"/v1/factories/{name}", change)).status == 200
        _, secret = await self.store.write(keys.create, name, name, permissions)
        return self.with_key(secret)

    async def send(self, event, payload, guid=None, headers=None):
        """Deliver a payload, given as bytes or as a dict, correctly signed."""
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        signed = signing.headers(event, body, self.service.settings.webhook_secret, guid)
        return await self.with_key(None).request(
            "POST", "/webhooks/github", data=body, headers=signed | (headers or {})
        )

    async def idle(self, horizon=0.6):
        """Wait until no work is in hand or due within `horizon` seconds."""

        async def is_quiet():
            return not await self.store.read(operations.has_work_within, horizon)

        await eventually(is_quiet, seconds=30)

    async def swept(self):
        """Wait for the sweeps that run at the start, and for what they lead to."""

        async def all_finished():
            progress = await self.store.read(operations.progress)
            return all(job.finished_at for job in progress.jobs.values())

        await eventually(all_finished)
        await self.idle()


@asynccontextmanager
async def serving(folder, github, *, reconciling=True, database_url=None, clock=None, **changes):
    """`changes` are fields of Settings. Sweeps run at the start, and then only when asked for."""
    fields = {
        "data_dir": folder / "data",
        "database_url": database_url,
        "port": 0,
        "webhook_secret": github.webhook_secret,
        "github_api_url": github.url,
        "rate_limit": NEVER,
        **{
            f"{job}_interval": NEVER
            for job in ("installations", "protection", "pulls", "deliveries")
        },
    }
    if reconciling:
        fields |= {"app_id": str(github.app_id), "private_key": github.private_key}
    settings = Settings(**fields | changes)
    deployment = ForkedDeployment(
        folder,
        **(app_settings(github) if reconciling else {"WEBHOOK_SECRET": github.webhook_secret}),
        DATABASE_URL=database_url,
        SETTLE_SECONDS=settings.settle_seconds,
    )
    async with (
        server.running(settings, clock or github.machine_time) as (url, service),
        aiohttp.ClientSession() as session,
    ):
        _, key = await service.store.write(keys.create, "tests", "default", KEY_PERMISSIONS)
        hookstate = Hookstate(session, url, key, service, deployment)
        github.webhook_url = hookstate.webhook_url
        yield hookstate
