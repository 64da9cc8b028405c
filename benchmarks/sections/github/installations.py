"""The first sweeps of many installations that hold one repository each."""

from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import stored
from benchmarks.report import Row
from benchmarks.service import NO_TIMERS, serving
from benchmarks.sizes import Sizes
from fixtures.github import GitHub, Request

TARGET_EACH = 3


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    count = sizes.repositories // 2
    github = _world(count)
    async with github, serving(folder, github, **NO_TIMERS) as hookstate:
        await hookstate.idle()
        pulls = sum(len(each.pulls) for each in github.repositories.values())
        read = stored.column(hookstate.database, "SELECT 1 FROM protections WHERE checked_at > 0")
        if (len(read), stored.count(hookstate.database, "pulls")) != (count, pulls):
            raise RuntimeError("the first sweeps left something unread")
    by_kind = Counter(map(_kind, github.requests))
    yield Row(
        f"GitHub requests for the first sweeps of {count:,} installations of one repository each, "
        "tokens included (a third each under a ruleset, under classic protection and unprotected; "
        "half with an open pull request)",
        f"{TARGET_EACH * count:,} or fewer",
        f"{by_kind.total():,}, or {by_kind.total() / count:.2f} each: "
        + ", ".join(f"{number:,} `{kind}`" for kind, number in by_kind.most_common(8)),
        by_kind.total() <= TARGET_EACH * count,
    )


def _world(count: int) -> GitHub:
    github = GitHub()
    github.tick, github.unknown_reads = 0, 0
    with github.quietly():
        for n in range(count):
            repository = github.install(f"team-{n}").add_repository("service", private=True)
            if n % 3 == 0:
                repository.add_ruleset()
            elif n % 3 == 1:
                repository.protect()
            if n % 2:
                repository.open_pull()
    return github


def _kind(request: Request) -> str:
    return request.query.strip().partition("(")[0] or request.route
