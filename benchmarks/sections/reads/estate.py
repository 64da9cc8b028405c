"""A served store of many repositories, with a month of history and tenants of each shape."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import seeding, stored
from benchmarks.service import NO_TIMERS, Hookstate, lift_quotas, serving, sqlite_file
from fixtures.github import GitHub, Repository
from store import backup
from store.database import open_store
from store.tenants import factories
from store.vocabulary import DEFAULT_FACTORY, EventType

# For each repository.
PULLS, TRIGGERS, EVENTS, DELIVERIES, RUNS = 10, 2, 100, 10, 5

COMMON_TYPE: EventType = "pull_request.head_moved"
RARE_TYPE: EventType = "protection.changed"
ABSENT_TYPE: EventType = "ruleset.deleted"
EVENT_TYPES: dict[EventType, float] = {
    COMMON_TYPE: 70,
    "pull_request.opened": 13,
    "pull_request.closed": 13,
    "conflict.detected": 2,
    "conflict.ended": 2,
    RARE_TYPE: 0.01,
}
FEW_LINKS, ONE_ACCOUNT, MANY_LINKS = "few-links", "one-account", "many-links"


@dataclass
class Estate:
    hookstate: Hookstate
    github: GitHub
    # Both belong to every factory.
    busy: Repository
    quiet: Repository
    links: dict[str, list[str]]
    keys: dict[str, str]

    def __str__(self) -> str:
        count = len(self.github.repositories)
        return (
            f"{count:,} repositories, {count * PULLS:,} open pull requests, "
            f"{count * TRIGGERS:,} triggers and {count * EVENTS:,} events"
        )


@asynccontextmanager
async def estate(folder: Path, size: int, postgres: str | None = None) -> AsyncIterator[Estate]:
    github = _world(size)
    repositories = list(github.repositories.values())
    busy, quiet = repositories[0], repositories[2]
    async with seeding.seeder(sqlite_file(folder), github) as seeder:
        seeder.state()
        seeder.triggers(size * TRIGGERS)
        seeder.runs(size * RUNS)
        seeder.history(size * EVENTS, size * DELIVERIES, EVENT_TYPES)
        seeder.head_moves(busy.pulls[1], size // 10)
    if postgres:
        async with open_store(postgres) as store:
            await backup.restore(store, sqlite_file(folder), scratch=folder)
        stored.tidy_up(postgres)

    names = [each.full_name for each in repositories]
    links = {
        FEW_LINKS: [busy.full_name, quiet.full_name, names[-1]],
        ONE_ACCOUNT: [busy.account.login],
        MANY_LINKS: [quiet.full_name, *names[::3]],
    }
    others = {f"tenant-{n}": names[n::50][:5] for n in range(size // 50)}
    async with github, serving(folder, github, postgres, **NO_TIMERS) as hookstate:
        for name, targets in (links | others).items():
            await hookstate.store.write(factories.put, name, targets, True)
        keys = {name: await hookstate.new_key(name) for name in (DEFAULT_FACTORY, *links)}
        yield Estate(hookstate, github, busy, quiet, links, keys)


def _world(size: int) -> GitHub:
    """Half the repositories are in one account, and the first has a tenth of the pull requests."""
    github = GitHub()
    github.tick, github.unknown_reads = 0, 0
    with github.quietly():
        big, *small = (github.install(f"team-{n}") for n in range(size // 20 + 1))
        for n in range(size):
            holder = small[n // 2 % len(small)] if n % 2 else big
            repository = holder.add_repository(f"service-{n}")
            if n % 5:
                repository.protect()
            extra = size if n == 0 else 0
            for number in range(PULLS - 1 + extra):
                conflicting = number % 20 == 0 and n % 4 in (0, 1)
                repository.open_pull(f"change-{number}", conflicting=conflicting)
    lift_quotas(github)
    return github
