"""Several replicas on one PostgreSQL keep the promises of one."""

import asyncio
import itertools
import random
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from datetime import datetime

import aiohttp
import pytest

from fixtures.github import BUILD_PERMISSIONS
from fixtures.pgbouncer import pooler
from fixtures.postgres import Cluster, create_database
from fixtures.process import Deployment, app_settings
from store.tenants import keys
from store.vocabulary import JOB_NAMES
from tests.support.feed_replica import FeedReplica, converged
from tests.support.harness import Gateway, eventually, serving

pytestmark = pytest.mark.postgres

# GitHub gives up on a delivery after 10 s.
QUICK_SECONDS = 8


@pytest.fixture(scope="module")
def cluster():
    """For the tests that stop it, which the one shared by the whole run could not bear."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
async def pair(start, repo):
    return await start(), await start()


@asynccontextmanager
async def replicas(deployment, count):
    """Processes, all started at once."""
    servers = [deployment.server() for _ in range(count)]
    async with AsyncExitStack() as running:
        starts = (running.enter_async_context(server) for server in servers)
        assert await asyncio.gather(*starts, return_exceptions=True) == servers
        yield servers
    for server in servers:
        assert "Traceback" not in server.log.read_text()


async def test_replicas_that_start_together_migrate_once(deployment, repo):
    async with replicas(deployment, 3) as servers, aiohttp.ClientSession() as session:
        key = await deployment.create_key("git.read", "reconcile.run")
        for server in servers:
            gateway = Gateway(session, server.url, key)
            assert await eventually(lambda: gateway.events(type="repository.added"))  # noqa: B023
            runs = await gateway.every("/v1/reconcile-runs")
            assert sorted(run["job"] for run in runs) == sorted(JOB_NAMES)


async def test_a_job_runs_on_one_replica_in_each_interval(start, github, repo):
    first, *_ = [await start(protection_interval=0.5) for _ in range(3)]
    earlier = len(await first.every("/v1/reconcile-runs"))

    async def enough_runs():
        runs = await first.every("/v1/reconcile-runs")
        return runs if len(runs) >= earlier + 3 else None

    await eventually(enough_runs)
    reads = sum("query Protection" in each.query for each in github.requests)
    runs = [run for run in await enough_runs() if run["job"] == "protection"]

    starts = sorted(datetime.fromisoformat(run["createdAt"]).timestamp() for run in runs)
    assert min(later - sooner for sooner, later in itertools.pairwise(starts)) > 0.499
    # Finding the repository asks for one read too.
    assert 0 < reads <= len(runs) + 1


async def test_what_one_replica_acknowledges_is_visible_at_once_on_another(pair, github, repo):
    pull = repo.open_pull(from_fork=True)
    for receiver, reader in [pair, pair[::-1]] * 10:
        pull.push()
        await github.deliver(url=receiver.webhook_url)
        assert (await reader.pull(repo, pull.number))["headSha"] == pull.head_sha


async def test_one_delivery_sent_to_two_replicas_at_once_is_applied_once(start, github, repo):
    pair = [await start(reconciling=False) for _ in range(2)]
    pull = repo.open_pull(from_fork=True)
    heads = [pull.push() for _ in range(20)]

    for each in github.forget():
        sends = (replica.send(each.event, each.body, each.guid) for replica in pair)
        assert sorted(answer.status for answer in await asyncio.gather(*sends)) == [200, 202]

    moves = await pair[0].events(type="pull_request.head_moved")
    assert [event["data"]["after"] for event in moves] == heads


async def test_notify_wakes_a_long_poll_on_another_replica(start, github, repo):
    reader, receiver = [await start(reconciling=False) for _ in range(2)]
    waits = []

    async def is_waiting():
        return reader.service.waiters._waiting

    for _ in range(6):
        poll = asyncio.create_task(reader.get("/v1/events", cursor=await reader.cursor(), wait=30))
        await eventually(is_waiting)
        repo.open_pull()
        began = time.monotonic()
        await github.deliver(url=receiver.webhook_url)
        assert (await poll).data[-1]["type"] == "pull_request.opened"
        waits.append(time.monotonic() - began)

    # Each later round begins just after a wake-up, so the safety poll alone would take 0.9 s.
    assert min(waits[1:]) < 0.5


async def test_a_key_revoked_on_one_replica_is_refused_on_another(pair):
    one, other = pair
    key, secret = await one.store.write(keys.create, "gateway", "default", ["git.read"])
    gateway = other.with_key(secret)
    assert (await gateway.get("/v1/installations")).status == 200

    await one.store.write(keys.revoke, key.id)

    async def is_refused():
        return (await gateway.get("/v1/installations")).status == 401

    await eventually(is_refused, seconds=5)


async def test_a_permission_change_drops_the_tokens_of_every_replica(start, github, repo):
    repo.open_pull(conflicting=True)
    github.forget()
    pair = await start(), await start()
    await pair[0].put("/v1/factories/default", {"resolveConflicts": True})
    [trigger] = await eventually(pair[0].triggers)

    async def tokens_used():
        for replica in pair:
            assert (await replica.verify(trigger)).status == 200
        return {each.token for each in github.requests if "query Verify" in each.query}

    before = await tokens_used()
    repo.installation.accept(BUILD_PERMISSIONS | {"administration": "read"})
    await github.deliver(url=pair[0].webhook_url)
    github.requests.clear()
    after = await tokens_used()

    assert (len(before), len(after), before & after) == (2, 2, set())


async def test_replicas_share_one_rate_limit(start, repo):
    pair = [await start(rate_limit=3) for _ in range(2)]

    asks = (replica.post("/v1/reconcile-runs", {"job": "pulls"}) for replica in pair * 4)

    assert Counter(answer.status for answer in await asyncio.gather(*asks)) == {202: 3, 429: 5}


@asynccontextmanager
async def stopped(cluster):
    await asyncio.to_thread(cluster.stop)
    try:
        yield
    finally:
        await asyncio.to_thread(cluster.start)


@asynccontextmanager
async def frozen(cluster):
    with cluster.frozen():
        yield


@pytest.fixture
def address(request, cluster):
    with request.param(create_database(cluster.url)) as url:
        yield url


@pytest.mark.parametrize(
    ("outage", "address"),
    [
        pytest.param(stopped, nullcontext, id="stopped"),
        pytest.param(frozen, nullcontext, id="frozen"),
        pytest.param(stopped, pooler, id="stopped-behind-a-pooler"),
    ],
    indirect=["address"],
)
async def test_an_outage_is_answered_quickly_and_made_good(
    tmp_path, github, repo, cluster, outage, address
):
    settings = {"database_url": address, "deliveries_interval": 1}
    async with serving(tmp_path, github, **settings) as hookstate:
        await hookstate.swept()
        pull = repo.open_pull(from_fork=True)
        await github.deliver()
        heads = [pull.push() for _ in range(3)]

        async with outage(cluster), asyncio.timeout(QUICK_SECONDS):
            assert await github.deliver() == [503, 503, 503]
            assert (await hookstate.get("/v1/events")).refusal == (503, "store_unavailable")
            health = await hookstate.get("/v1/health/ingestion")
            assert (health.status, health.body["data"]["status"]) == (503, "unhealthy")
            assert (await hookstate.get("/health")).status == 200

        async def is_made_good():
            moves = await hookstate.get("/v1/repositories/acme/web/pulls/1/head-moves")
            return moves.status == 200 and [move["after"] for move in moves.data] == heads

        # A read that the outage cut off is repeated only when its lease has run out.
        await eventually(is_made_good, seconds=30)
        pull.push()
        assert await github.deliver() == [202]

        async def has_recovered():
            return (await hookstate.health())["status"] != "unhealthy"

        await eventually(has_recovered, seconds=30)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        pytest.param("other:hunter2@{}/postgres", "password authentication", id="wrong-password"),
        pytest.param("hookstate:hunter2@{}/absent", '"absent" does not exist', id="no-database"),
        pytest.param("hookstate:hunter2@{}/postgres?sslmode=require", "SSL", id="no-tls"),
        pytest.param("hookstate:hunter2@{}/postgres?ssl=yes", "parameter ssl", id="bad-parameter"),
        pytest.param("127.0.0.1:x/hunter2@{}/postgres", "percent-encode", id="slash-in-password"),
    ],
)
async def test_a_wrong_url_gets_one_line_without_the_password(tmp_path, cluster, url, cause):
    address = cluster.url.partition("@")[2]
    deployment = Deployment(tmp_path, DATABASE_URL=f"postgres://{url.format(address)}")

    result = await deployment.run("serve", WEBHOOK_SECRET="a secret for tests")

    [line] = (result.out + result.err).splitlines()
    assert result.code == 1
    assert cause in line
    assert "HOOKSTATE_DATABASE_URL" in line
    assert "hunter2" not in line


def stir(chance, pulls):
    """One change on GitHub."""
    pull = chance.choice(pulls)
    conflicting = chance.random() < 0.5
    if pull.state == "closed":
        pull.reopen()
    elif (draw := chance.random()) < 0.6:
        pull.push(conflicting)
    elif draw < 0.8:
        pull.repository.push(pull.base_ref, **{"conflicts" if conflicting else "resolves": [pull]})
    elif draw < 0.9:
        pull.retarget("next" if pull.base_ref == "main" else "main", conflicting)
    else:
        pull.close()


async def test_three_replicas_converge_through_kills_and_a_restart(tmp_path, github, repo, cluster):
    chance, feed, is_over = random.Random(1), FeedReplica(), asyncio.Event()
    repos = repo, github.install("labs").add_repository("api")
    pulls = [each.open_pull(f"fix-{n}") for each in repos for n in range(5)]
    deployment = Deployment(
        tmp_path,
        **app_settings(github),
        DATABASE_URL=create_database(cluster.url),
        DELIVERIES_INTERVAL=1,
        SETTLE_SECONDS=2,
    )
    key = await deployment.create_key()

    async def keep_delivering(servers):
        while not is_over.is_set():
            for _ in range(5):
                stir(chance, pulls)
            batch = github.outbox + chance.sample(github.outbox, 2)
            chance.shuffle(batch)
            sends = (github.deliver(each, chance.choice(servers).webhook_url) for each in batch)
            await asyncio.gather(*sends)
            await asyncio.sleep(0.2)

    async def keep_following(gateways):
        for gateway in itertools.cycle(gateways):
            with suppress(aiohttp.ClientError):
                page = await gateway.get("/v1/events", **feed.position, limit=7, wait=0.1)
                if page.status != 503:
                    feed.take(page)
            if is_over.is_set():
                return
            await asyncio.sleep(0.02)

    async with replicas(deployment, 3) as servers, aiohttp.ClientSession() as session:
        gateways = [Gateway(session, server.url, key) for server in servers]
        async with asyncio.TaskGroup() as chaos:
            chaos.create_task(keep_delivering(servers))
            chaos.create_task(keep_following(gateways))
            for victim in servers:
                await asyncio.sleep(0.5)
                assert await victim.stop(signal.SIGKILL) == -signal.SIGKILL
                await victim.start()
                if victim is servers[1]:
                    async with stopped(cluster):
                        await asyncio.sleep(1)
            is_over.set()

        await converged(gateways[0], github, feed)
        assert (await gateways[1].events())[: len(feed.events)] == feed.events
    assert {attempt.status_code for attempt in github.attempts} == {0, 200, 202, 503}
