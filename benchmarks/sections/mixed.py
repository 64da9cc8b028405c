"""A mix of events and sizes, while hookstate reconciles and a gateway follows the feed."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from benchmarks import stored, traffic
from benchmarks.machine import MOST_MEGABYTES
from benchmarks.report import Row, duration
from benchmarks.service import GITHUB_LATENCY_SECONDS, Hookstate, lift_quotas, serving, until
from benchmarks.sizes import Sizes
from benchmarks.tape import Tape
from benchmarks.wrk import CONNECTIONS, Player
from fixtures.github import GitHub


class Follower:
    """A gateway that reads the whole feed."""

    def __init__(self, hookstate: Hookstate, cursor: str) -> None:
        self._hookstate, self.cursor = hookstate, cursor
        self.types: Counter[str] = Counter()

    async def follow(self) -> None:
        while True:
            page = await self._hookstate.get("/v1/events", cursor=self.cursor, wait=30)
            self.types.update(event["type"] for event in page["data"])
            self.cursor = page["pagination"]["cursor"]

    async def catch_up(self) -> float:
        began, head = time.monotonic(), int(await self._hookstate.feed_head())

        async def has_caught_up() -> bool:
            return int(self.cursor) >= head

        await until(has_caught_up, pause=0.005)
        return time.monotonic() - began


class Pace:
    """Keeps the simulated GitHub in step with the tape, and counts deliveries by the second."""

    def __init__(self, github: GitHub, tape: Tape) -> None:
        self._github, self._tape = github, tape
        self._reached = self._happened = 0
        self.by_second: Counter[int] = Counter()

    def __call__(self, elapsed: float, position: int) -> None:
        self.by_second[int(elapsed)] += position - self._reached
        self._reached = position
        # A change is on GitHub before its delivery is sent.
        ahead = position + CONNECTIONS
        with self._github.quietly():
            for happen in filter(None, self._tape.effects[self._happened : ahead]):
                happen()
        self._happened = ahead


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    github = traffic.busy_world(sizes.busy_repositories)
    lift_quotas(github)
    tape = Tape(folder / "tape", traffic.mixture(list(github.repositories.values())))
    async with serving(folder / "alone") as alone:
        player = Player(tape, alone.server.webhook_url)
        await player.play(sizes.warm_up_seconds)
        baseline = await player.play(2 * sizes.round_seconds)
    # Now, because preparing it would stall the simulated GitHub.
    Player(tape, "").prepare(sizes.mixed_seconds)

    async with github, serving(folder / "reconciling", github) as hookstate:
        await hookstate.idle()
        github.latency = GITHUB_LATENCY_SECONDS
        github.requests.clear()
        start = await hookstate.feed_head()
        follower, pace = Follower(hookstate, start), Pace(github, tape)
        player = Player(tape, hookstate.server.webhook_url)
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(follower.follow())
            load = await player.play(sizes.mixed_seconds, on_progress=pace)
            requests = len(github.requests)
            behind = await follower.catch_up()
            following.cancel()
        written = stored.count(
            hookstate.database, f"events WHERE id > {start} AND id <= {follower.cursor}"
        )
        audit = stored.audit(hookstate.database, [player], moves=None)
        memory = hookstate.peak_megabytes()

    seconds = [pace.by_second[second] for second in range(int(sizes.mixed_seconds))]
    slowest = min(seconds) / median(seconds)
    yield Row(
        f"A mix of events ({traffic.MIXTURE}; mean {tape.mean_kilobytes:.0f} KB), "
        "with reconciling on and a reader following the feed",
        "No cliff: no second under half the median one",
        f"{load.rate:,.0f}/s, {load.rate / baseline.rate:.0%} of the same mix with neither; "
        f"slowest second {slowest:.0%} of the median; p99 {duration(load.p99)}; "
        f"{requests:,} GitHub requests",
        slowest >= 0.5,
    )
    yield Row(
        "That reader",
        "Gets each event once",
        f"{follower.types.total():,} of {written:,} events, "
        f"{follower.types['conflict.detected']:,} of them new conflicts; "
        f"caught up {duration(behind)} after the load",
        follower.types.total() == written > 0,
    )
    yield Row(
        "Peak memory under that mix",
        f"Under {MOST_MEGABYTES} MB",
        f"{memory:.0f} MB",
        memory < MOST_MEGABYTES,
    )
    yield stored.audit_row("The mix", {"hookstate": audit})
