"""What a push a minute costs under a base with very many open pull requests.

The service runs in this process, on a clock that skips the wait between pushes.
"""

import time
from collections.abc import AsyncIterator
from pathlib import Path

from structlog.testing import capture_logs

from benchmarks import seeding, stored
from benchmarks.report import Row
from benchmarks.service import NO_TIMERS, sqlite_file, until
from benchmarks.sizes import Sizes
from benchmarks.spending import spent
from fixtures.github import GitHub, Repository
from hookstate.server.app import WEBHOOK_PATH, running
from hookstate.settings import Settings
from store.database import Store
from store.queries import operations

PULLS_FOR_EACH_REPOSITORY = 2
PUSHES, SECONDS_APART, STEPS_BETWEEN = 5, 60, 4
HOURLY_POINTS = 5000


class _SkippingClock:
    def __init__(self) -> None:
        self._skipped = 0.0

    def __call__(self) -> float:
        return time.time() + self._skipped

    async def work_until(self, store: Store, moment: float) -> None:
        async def is_quiet() -> bool:
            return not await store.read(operations.has_work_within, 1)

        await until(is_quiet)
        self._skipped += max(0, moment - self())
        await store.try_writing()  # wakes the worker
        await until(is_quiet)


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    count, clock, github = (
        sizes.repositories * PULLS_FOR_EACH_REPOSITORY,
        _SkippingClock(),
        GitHub(),
    )
    github.machine_time = clock
    with github.quietly():
        repository = github.install("acme").add_repository("monolith")
        for _ in range(count):
            repository.open_pull()
    async with github:
        async with seeding.seeder(sqlite_file(folder), github) as seeder:
            seeder.state()
        with capture_logs():
            await _push_every_minute(folder, github, repository, clock)
    points = spent(github.requests).points
    hourly = points * 3600 // (PUSHES * SECONDS_APART)
    yield Row(
        f"GraphQL points for a base push a minute under {count:,} open pull requests",
        f"An hour fits the quota of {HOURLY_POINTS:,}; recently active ones first",
        f"{points} for {PUSHES} pushes, so {hourly:,} an hour; each conflict found in its minute",
        hourly <= HOURLY_POINTS,
    )


async def _push_every_minute(
    folder: Path, github: GitHub, repository: Repository, clock: _SkippingClock
) -> None:
    async with running(_settings(folder, github), clock) as (address, service):
        github.webhook_url = address + WEBHOOK_PATH
        await clock.work_until(service.store, clock() + SECONDS_APART)
        github.requests.clear()
        for number, pull in enumerate(list(repository.pulls.values())[-PUSHES:], 1):
            pushed_at = clock()
            repository.push(conflicts=[pull])
            await github.deliver()
            for step in range(1, STEPS_BETWEEN + 1):
                await clock.work_until(
                    service.store, pushed_at + SECONDS_APART * step / STEPS_BETWEEN
                )
            if stored.count(sqlite_file(folder), "triggers") != number:
                raise RuntimeError("an active pull request's conflict was not found in time")


def _settings(folder: Path, github: GitHub) -> Settings:
    never = next(iter(NO_TIMERS.values()))
    return Settings(
        data_dir=sqlite_file(folder).parent,
        port=0,
        webhook_secret=github.webhook_secret,
        github_api_url=github.url,
        app_id=str(github.app_id),
        private_key=github.private_key,
        installations_interval=never,
        protection_interval=never,
        pulls_interval=never,
        deliveries_interval=never,
    )
