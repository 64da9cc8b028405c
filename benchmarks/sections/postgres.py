"""PostgreSQL against SQLite, three replicas against one, and the slowest pages."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks import stored, traffic
from benchmarks.report import REPORTED, Row, duration
from benchmarks.rounds import in_turns, warm_up
from benchmarks.sections.reads import pages
from benchmarks.sections.reads.estate import estate
from benchmarks.service import GITHUB_LATENCY_SECONDS, Hookstate, serving, sweeping_every
from benchmarks.sizes import Sizes
from benchmarks.spending import Spent, spent
from benchmarks.tape import Tape
from benchmarks.wrk import CONNECTIONS, Load, Player
from fixtures.github import GitHub
from fixtures.postgres import Cluster, create_database
from store.queries import operations

REPLICAS = 3
SWEPT_REPOSITORIES = 100
SWEEPS, SWEEP_INTERVAL_SECONDS = 2, 5


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    with Cluster(durable=True) as cluster:
        async for row in _ingest(folder, sizes, cluster):
            yield row
        one = await _requests(folder, cluster, 1)
        three = await _requests(folder, cluster, REPLICAS)
        yield _requests_row(one, three)
        url = create_database(cluster.url)
        async with estate(folder / "estate", sizes.repositories, url) as large:
            async for row in pages.measure(large):
                yield row


def _requests_row(one: Spent, three: Spent) -> Row:
    return Row(
        f"GitHub requests of {REPLICAS} replicas, tokens aside, over {SWEEPS} timed runs of "
        f"each job on {SWEPT_REPOSITORIES} repositories and as many base pushes",
        "No more than one replica's",
        f"{three.requests} against {one.requests}; they cost {three.rest} REST calls and "
        f"{three.points} points against {one.rest} and {one.points}",
        three.requests <= one.requests,
    )


async def _ingest(folder: Path, sizes: Sizes, cluster: Cluster) -> AsyncIterator[Row]:
    repositories = list(traffic.busy_world(sizes.busy_repositories).repositories.values())
    tape = Tape(folder / "tape", traffic.head_moves(repositories))
    async with (
        serving(folder / "sqlite") as sqlite,
        _replicas(folder, cluster, 1) as [single],
        _replicas(folder, cluster, REPLICAS) as replicas,
    ):
        size_at_first = stored.size_in_bytes(single.database)
        on_sqlite, on_single = (Player(tape, each.server.webhook_url) for each in (sqlite, single))
        # Tapes run at their own pace. If they shared pull requests, the slower would be old news.
        shares = [
            Player(
                Tape(folder / f"tape-{n}", traffic.head_moves(repositories[n::REPLICAS])),
                replica.server.webhook_url,
            )
            for n, replica in enumerate(replicas)
        ]
        await warm_up(sizes, [on_sqlite, on_single])
        await _together(shares, sizes.warm_up_seconds)
        base, one, three = await in_turns(
            sizes, on_sqlite.play, on_single.play, partial(_together, shares)
        )
        audits = {
            "one": stored.audit(single.database, [on_single], stored.moves_announced()),
            "three": stored.audit(replicas[0].database, shares, stored.moves_announced()),
        }
        size = (stored.size_in_bytes(single.database) - size_at_first) / audits["one"].stored

    yield Row(
        "Ingest of one replica on PostgreSQL, which syncs each commit and shares wrk's core",
        "60% of the SQLite rate",
        f"{one.rate / base.rate:.0%}: {one.rate:,.0f}/s against {base.rate:,.0f}/s; "
        f"p99 {duration(one.p99)}",
        one.rate >= 0.6 * base.rate,
    )
    yield Row("Disk per delivery on PostgreSQL", REPORTED, f"{size / 1000:.1f} KB")
    yield Row(
        f"Ingest of {REPLICAS} replicas that share the server's core and the connections",
        REPORTED,
        f"{three.rate:,.0f}/s together, {three.rate / one.rate:.0%} of one replica's; "
        f"p99 {duration(three.p99)}",
    )
    yield stored.audit_row("PostgreSQL replicas", audits)


async def _together(players: list[Player], seconds: float) -> Load:
    for player in players:
        player.prepare(seconds)
    connections = CONNECTIONS // len(players)
    loads = await asyncio.gather(*(each.play(seconds, connections=connections) for each in players))
    return Load(sum(load.rate for load in loads), max(load.p99 for load in loads))


async def _requests(folder: Path, cluster: Cluster, count: int) -> Spent:
    github = GitHub()
    with github.quietly():
        installation = github.install("acme")
        installation.add_ruleset()
        pulls = [
            installation.add_repository(f"service-{n}").open_pull()
            for n in range(SWEPT_REPOSITORIES)
        ]
    timers = sweeping_every(SWEEP_INTERVAL_SECONDS)
    async with github, _replicas(folder, cluster, count, github, **timers) as replicas:
        await replicas[0].idle(horizon=1)
        github.latency = GITHUB_LATENCY_SECONDS
        # Count from halfway between two sweeps, so that none straddles either end.
        jobs = (await replicas[0].store.read(operations.progress)).jobs
        since_sweep = time.time() - jobs["protection"].started_at
        await asyncio.sleep((SWEEP_INTERVAL_SECONDS / 2 - since_sweep) % SWEEP_INTERVAL_SECONDS)
        github.requests.clear()
        for n, pull in enumerate(pulls[:SWEEPS]):
            pull.repository.push(conflicts=[pull])
            await github.deliver(url=replicas[n % count].server.webhook_url)
            await asyncio.sleep(SWEEP_INTERVAL_SECONDS)
        if stored.count(replicas[0].database, "triggers") != SWEEPS:
            raise RuntimeError("the replicas missed a conflict")
        return spent(github.requests)


@asynccontextmanager
async def _replicas(
    folder: Path, cluster: Cluster, count: int, github: GitHub | None = None, **settings: object
) -> AsyncIterator[list[Hookstate]]:
    url = create_database(cluster.url)
    async with AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(serving(folder, github, url, **settings))
            for _ in range(count)
        ]
