"""What waiting long polls cost ingest, and how soon one of them hears of a commit."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles

from benchmarks import stored, traffic
from benchmarks.report import Row, duration
from benchmarks.rounds import in_turns, warm_up
from benchmarks.service import Hookstate, serving
from benchmarks.sizes import Sizes
from benchmarks.tape import SECRET, Tape
from benchmarks.traffic import Planned
from benchmarks.wrk import Load, Player
from fixtures import signing
from fixtures.github import Repository

WAIT_SECONDS = 280


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    watched, silent, *busy = traffic.busy_world(sizes.busy_repositories).repositories.values()
    tape, news = Tape(folder / "tape", traffic.head_moves(busy)), traffic.head_moves([watched])
    async with serving(folder) as hookstate:
        # A filter can only name a repository that hookstate has heard of.
        await _send(hookstate, next(news))
        await _send(hookstate, next(traffic.head_moves([silent])))
        player = Player(tape, hookstate.server.webhook_url)
        await warm_up(sizes, [player])

        async def with_waiters(seconds: float) -> Load:
            async with _waiting(hookstate, sizes.waiters, silent):
                return await player.play(seconds)

        alone, crowded = await in_turns(sizes, player.play, with_waiters)
        audit = stored.audit(hookstate.database, [player], stored.moves_announced())

        async with _waiting(hookstate, sizes.waiters, silent):
            idle = [await _wake_up(hookstate, watched, news) for _ in range(sizes.wake_ups)]
            player.prepare(2 * sizes.round_seconds)
            load, loaded = asyncio.create_task(player.play(2 * sizes.round_seconds)), []
            while not load.done() or len(loaded) < 2:
                loaded.append(await _wake_up(hookstate, watched, news))
            await load

    share = crowded.rate / alone.rate
    yield Row(
        f"Ingest with {sizes.waiters:,} waiting long polls that the load does not match",
        "80% of the rate with none",
        f"{share:.0%}: {crowded.rate:,.0f}/s against {alone.rate:,.0f}/s",
        share >= 0.8,
    )
    for when, delays in (("otherwise idle", idle), ("under full ingest load", loaded)):
        p95 = quantiles(delays, n=20, method="inclusive")[-1]
        yield Row(
            f"From the start of a transaction to a waiter having its event, {when}",
            "Within 50 ms (p95)",
            f"median {duration(median(delays))}, p95 {duration(p95)}, "
            f"slowest of {len(delays)} {duration(max(delays))}",
            p95 <= 0.05,
        )
    yield stored.audit_row("With waiters", {"hookstate": audit})


@asynccontextmanager
async def _waiting(hookstate: Hookstate, count: int, silent: Repository) -> AsyncIterator[None]:
    filters = [{"type": "conflict.detected,conflict.ended"}, {"repository": silent.full_name}]
    cursor = await hookstate.feed_head()
    polls = [
        asyncio.create_task(
            hookstate.get("/v1/events", cursor=cursor, wait=WAIT_SECONDS, **filters[n % 2])
        )
        for n in range(count)
    ]
    try:
        # Nothing tells a client that its poll has begun to wait, so allow ample time.
        await asyncio.sleep(0.2 + count / 500)
        yield
        if ended := sum(poll.done() for poll in polls):
            raise RuntimeError(f"{ended} long polls did not keep waiting")
    finally:
        for poll in polls:
            poll.cancel()
        await asyncio.gather(*polls, return_exceptions=True)


async def _wake_up(hookstate: Hookstate, watched: Repository, news: Iterator[Planned]) -> float:
    cursor = await hookstate.feed_head()

    async def listen() -> float:
        page = await hookstate.get(
            "/v1/events", cursor=cursor, repository=watched.full_name, wait=10
        )
        return time.time() - datetime.fromisoformat(page["data"][0]["at"]).timestamp()

    listening = asyncio.create_task(listen())
    # Uneven, so as not to keep step with any timer in the server.
    await asyncio.sleep(random.uniform(0.02, 0.06))
    await _send(hookstate, next(news))
    return await listening


async def _send(hookstate: Hookstate, planned: Planned) -> None:
    body = planned.body()
    headers = signing.headers(planned.template.event, body, SECRET, planned.guid)
    await hookstate.request("POST", "/webhooks/github", data=body, headers=headers)
