"""The queue at ten times the usual size: a sweep's start, a lost delivery, and a wait for quota."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from statistics import quantiles

from benchmarks import stored, traffic
from benchmarks.report import Row, duration
from benchmarks.seeding import seeder
from benchmarks.service import (
    GITHUB_LATENCY_SECONDS,
    NO_TIMERS,
    Hookstate,
    serving,
    sqlite_file,
    until,
)
from benchmarks.sizes import Sizes
from benchmarks.tape import SECRET
from fixtures import signing
from fixtures.github import GitHub

DELIVERIES_A_SECOND = 50
# What a query of 50 repositories has been seen to take.
SLOW_QUERY_SECONDS = 4
# Short, so that several pass in one measurement.
INTERVAL_SECONDS = 2


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    yield await _starting_a_sweep(folder / "start", 10 * sizes.repositories)
    yield await _losing_a_delivery(folder / "lost", sizes.repositories // 2)
    yield await _waiting_for_quota(folder / "quota", sizes.repositories // 5)


async def _starting_a_sweep(folder: Path, size: int) -> Row:
    github = traffic.busy_world(10)
    moves = traffic.head_moves(list(github.repositories.values()))
    await _seed(folder, github, size)
    github.latency = SLOW_QUERY_SECONDS
    # Or the sender itself would stall while the collector walks the simulated repositories.
    gc.freeze()
    async with github, serving(folder, github, **NO_TIMERS) as hookstate:
        began = time.monotonic()
        starting = asyncio.create_task(_start_sweep(hookstate, size))
        sent = []
        while not starting.done() or len(sent) < DELIVERIES_A_SECOND:
            sent.append(asyncio.create_task(_deliver(hookstate, moves)))
            await asyncio.sleep(began + len(sent) / DELIVERIES_A_SECOND - time.monotonic())
        await starting
        seconds, answers = time.monotonic() - began, await asyncio.gather(*sent)
    gc.unfreeze()
    refused = sum(status != 202 for status, _ in answers)
    times = [taken for _, taken in answers]
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    return Row(
        f"Starting a sweep of {size:,} repositories, at {DELIVERIES_A_SECOND} deliveries a second",
        "No 503; delivery p99 under 100 ms",
        f"{refused} of {len(answers):,} refused; p99 {duration(p99)}, slowest "
        f"{duration(max(times))}; all queued in {duration(seconds)}",
        not refused and p99 < 0.1,
    )


async def _start_sweep(hookstate: Hookstate, size: int) -> None:
    await hookstate.request("POST", "/v1/reconcile-runs", json={"job": "protection"})

    async def is_queued() -> bool:
        return (await hookstate.get("/v1/reconcile-runs"))["data"][0]["counts"]["total"] >= size

    await until(is_queued)


async def _deliver(hookstate: Hookstate, moves: Iterator[traffic.Planned]) -> tuple[int, float]:
    body = next(moves).body()
    headers, began = signing.headers("pull_request", body, SECRET), time.monotonic()
    url = hookstate.server.webhook_url
    async with hookstate.session.post(url, data=body, headers=headers) as answer:
        return answer.status, time.monotonic() - began


async def _losing_a_delivery(folder: Path, size: int) -> Row:
    github = GitHub()
    github.tick = 0
    with github.quietly():
        *_, last = [github.install(f"account-{n}").add_repository("web") for n in range(size)]
    github.latency = GITHUB_LATENCY_SECONDS
    async with github, serving(folder, github, DELIVERIES_INTERVAL=INTERVAL_SECONDS) as hookstate:

        async def holds(rows: str, least: int = 1) -> bool:
            return stored.count(hookstate.database, rows) >= least

        await until(partial(holds, "installations", size))
        last.open_pull()
        lost, began = github.lose()[-1], time.monotonic()
        await until(partial(holds, f"deliveries WHERE id = '{lost.guid}'"), pause=0.02)
        seconds, queued = time.monotonic() - began, stored.count(hookstate.database, "work")
    # The pass itself makes three calls: the App, the log and the payload.
    allowed = INTERVAL_SECONDS + 1
    return Row(
        f"A delivery lost during the first sweeps of {size:,} installations, "
        f"with the log read every {INTERVAL_SECONDS} s",
        "Within the interval, and a second for the pass",
        f"Recovered after {duration(seconds)}, with {queued:,} reads still queued",
        seconds < allowed,
    )


async def _waiting_for_quota(folder: Path, size: int) -> Row:
    github = traffic.busy_world(1)
    await _seed(folder, github, size)
    for installation in github.installations.values():
        installation.quota["graphql"].used = installation.quota["graphql"].limit
    timers = NO_TIMERS | {"PROTECTION_INTERVAL": INTERVAL_SECONDS}
    async with github, serving(folder, github, **timers) as hookstate:

        def rows() -> list[int]:
            return [
                stored.count(hookstate.database, each) for each in ("runs", "run_items", "work")
            ]

        async def is_queued() -> bool:
            return rows()[-1] >= size

        await until(is_queued)
        before = rows()
        await asyncio.sleep(3.5 * INTERVAL_SECONDS)
        after = rows()
    return Row(
        f"A sweep of {size:,} repositories that waits for quota: runs, and rows that they wait on "
        "and of work",
        "Nothing grows",
        f"{before} at first, {after} three intervals later",
        before == after,
    )


async def _seed(folder: Path, github: GitHub, size: int) -> None:
    installation = next(iter(github.installations.values()))
    with github.quietly():
        for n in range(len(github.repositories), size):
            installation.add_repository(f"quiet-{n}")
    async with seeder(sqlite_file(folder), github) as seed:
        seed.state()
