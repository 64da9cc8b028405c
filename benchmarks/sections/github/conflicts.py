"""From a base push to a trigger: how long, and for how many requests."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from benchmarks import stored
from benchmarks.report import REPORTED, Row, duration
from benchmarks.service import GITHUB_LATENCY_SECONDS, NO_TIMERS, Hookstate, serving
from benchmarks.sizes import Sizes
from benchmarks.spending import spent
from fixtures.github import GitHub, Pull, Repository

TIMED_PUSHES = 5
BURST, BURST_PAUSE_SECONDS = 50, 0.02
STALE_ANSWERS = 2


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    counts = [sizes.pulls_on_one_base] * 2 + [5] * TIMED_PUSHES
    async with _watching(folder, counts) as (hookstate, github, [once, often, *small]):
        delays = [await _until_trigger(hookstate, github, each.pulls[1]) for each in small]
        one = await _requests_after(hookstate, github, once, pushes=1)
        burst = await _requests_after(hookstate, github, often, pushes=BURST)
    yield Row(
        "Base push to a live trigger in the feed, when GitHub answers on the second ask",
        "Under 1 s",
        f"median {duration(median(delays))}, slowest of {len(delays)} {duration(max(delays))}",
        max(delays) < 1,
    )
    yield Row(
        f"GitHub requests after a base push under {sizes.pulls_on_one_base} open pull requests",
        "15 or fewer",
        str(one),
        one <= 15,
    )
    yield Row(
        f"The same after {BURST} pushes, {BURST_PAUSE_SECONDS * 1000:.0f} ms apart",
        "At most 3x one push",
        f"{burst}: {burst / one:.1f}x",
        burst <= 3 * one,
    )


async def with_stale_answers(folder: Path, sizes: Sizes) -> Row:
    watching = _watching(folder, [sizes.pulls_on_one_base], SETTLE_SECONDS=sizes.settle_seconds)
    async with watching as (hookstate, github, [repository]):
        settle = (await hookstate.get("/v1/capabilities"))["data"]["settleSeconds"]
        github.unknown_reads = 0
        github.requests.clear()
        repository.push(conflicts=[repository.pulls[1]])
        for pull in repository.pulls.values():
            pull.repeat_stale(STALE_ANSWERS)
        await github.deliver()
        await asyncio.sleep(settle + 5)
        _expect_one_trigger(hookstate, repository)
        return Row(
            f"The same after one push, when GitHub gives its old answers {STALE_ANSWERS} more "
            "times and never says `UNKNOWN`",
            REPORTED,
            f"{spent(github.requests).requests} in the {settle + 5:.0f} s that it takes to settle",
        )


@asynccontextmanager
async def _watching(
    folder: Path, pull_counts: list[int], **settings: object
) -> AsyncIterator[tuple[Hookstate, GitHub, list[Repository]]]:
    """A repository for each count, with every pull request believed mergeable."""
    github = GitHub()
    with github.quietly():
        installation = github.install("acme")
        for n, count in enumerate(pull_counts):
            repository = installation.add_repository(f"service-{n}")
            for number in range(count):
                repository.open_pull(f"change-{number}")
    async with github, serving(folder, github, **NO_TIMERS, **settings) as hookstate:
        await hookstate.idle()
        github.latency, github.webhook_url = GITHUB_LATENCY_SECONDS, hookstate.server.webhook_url
        yield hookstate, github, list(github.repositories.values())


async def _until_trigger(hookstate: Hookstate, github: GitHub, pull: Pull) -> float:
    cursor = await hookstate.feed_head()
    pull.repository.push(conflicts=[pull])
    began = time.perf_counter()
    await github.deliver()
    await hookstate.get("/v1/events", cursor=cursor, type="conflict.detected", wait=30)
    delay = time.perf_counter() - began
    _expect_one_trigger(hookstate, pull.repository)
    await hookstate.idle()
    return delay


async def _requests_after(
    hookstate: Hookstate, github: GitHub, repository: Repository, pushes: int
) -> int:
    github.requests.clear()
    for push in range(1, pushes + 1):
        # Only the last push makes a conflict, so that skipping it would show.
        repository.push(conflicts=[repository.pulls[1]] if push == pushes else [])
        await github.deliver()
        await asyncio.sleep(BURST_PAUSE_SECONDS)
    await hookstate.idle()
    _expect_one_trigger(hookstate, repository)
    return spent(github.requests).requests


def _expect_one_trigger(hookstate: Hookstate, repository: Repository) -> None:
    live = f"triggers WHERE ended_at IS NULL AND repository_id = {repository.id}"
    if (found := stored.count(hookstate.database, live)) != 1:
        raise RuntimeError(f"{repository} has {found} live triggers, not one")
