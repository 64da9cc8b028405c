"""The status page, and the routes and commands around it, at the usual size and ten times that.

The store has less history for each repository than the one in `reads`, so that ten times the size
can be built in seconds.
"""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from benchmarks import seeding
from benchmarks.report import REPORTED, Row, duration
from benchmarks.sections.reads.estate import EVENT_TYPES
from benchmarks.service import NO_TIMERS, Hookstate, serving, sqlite_file
from benchmarks.sizes import Sizes
from fixtures.github import BUILD_PERMISSIONS, GitHub
from store.db.transaction import Transaction
from store.tables.protection import Rule, Ruleset, RulesetSettings

PAGE_TARGET_SECONDS = 0.3
REPEATS = 3
BUSY, TENANT = "big/busy", "tenant"

PAGES = [
    "/",
    "/repositories",
    "/repositories?status=warn,fail",
    "/repositories?finding=installation_suspended",
    "/search?q=busy",
    "/search?q=nothing",
    f"/repositories/{BUSY}",
    f"/repositories/{BUSY}/pulls",
    f"/repositories/{BUSY}/pulls/1",
    "/conflicts",
    "/conflicts?state=ended",
    "/events",
    "/events?about=protection",
    "/reads",
]
ROUTES = [
    "/metrics",
    "/v1/events?since=7d",
    "/v1/repositories/access?status=warn,fail",
    "/v1/repositories/access?finding=app_can_bypass",
    "/v1/conflict-triggers?claimed=true",
    "/v1/conflict-triggers?author=nobody",
    "/v1/rulesets",
    f"/v1/repositories/{BUSY}/files/.outerlayer/policy.yaml",
    f"/v1/repositories/{BUSY}/control-plane",
    f"/v1/factories/{TENANT}/keys",
]
COMMANDS = [
    "events",
    "events --since 2d --csv",
    "events --type protection.changed --json",
    "repositories --finding permission_pending",
    "repositories --csv",
]


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    size = sizes.repositories
    usual, tenfold = [await _time_all(folder / str(each), each) for each in (size, 10 * size)]
    for what, seconds in usual.items():
        measured = f"{duration(seconds)} at {size:,}; {duration(tenfold[what])} at {10 * size:,}"
        if what.startswith("The page"):
            target = f"Under {PAGE_TARGET_SECONDS} s at {size:,} repositories"
            yield Row(what, target, measured, seconds < PAGE_TARGET_SECONDS)
        else:
            yield Row(what, REPORTED, measured)


async def _time_all(folder: Path, size: int) -> dict[str, float]:
    """A page's time is the slower of `default`'s and that of a factory with half of everything."""
    async with _served(folder, size) as hookstate:

        async def get(path: str, key: str = "") -> float:
            return median([await hookstate.seconds_for("GET", path, key) for _ in range(REPEATS)])

        tenant = await hookstate.new_key(TENANT)
        times = {f"The page `{p}`": max(await get(p), await get(p, tenant)) for p in PAGES}
        times["The page `/deliveries`"] = await get("/deliveries")
        times |= {f"`GET {path}`": await get(path) for path in ROUTES}
        times |= await _time_writes(hookstate)
        times |= {f"`hookstate {each}`": await _run(hookstate, each) for each in COMMANDS}
        # Last, because the sweeps that it starts would slow whatever came after.
        times["The page after “Reconcile now”"] = await hookstate.seconds_for("POST", "/reconcile")
        return times


async def _time_writes(hookstate: Hookstate) -> dict[str, float]:
    trigger = (await hookstate.get("/v1/conflict-triggers", repository=BUSY))["data"][0]
    claim, holder = "/v1/conflict-triggers/{id}/claim", {"holder": "benchmark"}
    return {
        f"`{method} {path}`": await hookstate.seconds_for(method, path.format(**trigger), **options)
        for method, path, options in (
            ("POST", claim, {"json": holder}),
            ("DELETE", claim, {"params": holder}),
            ("POST", f"/v1/factories/{TENANT}/keys", {"json": {"name": "spare"}}),
        )
    }


async def _run(hookstate: Hookstate, command: str) -> float:
    began = time.perf_counter()
    result = await hookstate.deployment.run(*command.split())
    if result.code:
        raise RuntimeError(f"hookstate {command} failed: {result.err[-500:]}")
    return time.perf_counter() - began


@asynccontextmanager
async def _served(folder: Path, size: int) -> AsyncIterator[Hookstate]:
    github = _world(size)
    async with seeding.seeder(sqlite_file(folder), github) as seeder:
        seeder.state()
        seeder.triggers(size // 5)
        seeder.history(2 * size, size // 5, EVENT_TYPES)
    async with github, serving(folder, github, **NO_TIMERS) as hookstate:
        await hookstate.store.write(_add_rulesets, github)
        switches = {"resolveConflicts": True, "controlPlane": "big/app-2"}
        await hookstate.request("PUT", "/v1/factories/default", json=switches)
        await hookstate.request("PUT", f"/v1/factories/{TENANT}", json={"links": ["big"]})
        yield hookstate


def _add_rulesets(tx: Transaction, github: GitHub) -> None:
    settings = RulesetSettings("protect", "active", rules=[Rule("pull_request")])
    for each in list(github.repositories.values())[::10]:
        ruleset = {"id": each.id, "account_id": each.account.id, "repository_id": each.id}
        tx.append(Ruleset(**ruleset, settings=settings, checked_at=tx.now))


def _world(size: int) -> GitHub:
    """Half the repositories are in one account. A fifth lack protection, and some a permission."""
    github = GitHub()
    github.tick, github.unknown_reads = 0, 0
    with github.quietly():
        big = github.install("big")
        small = [
            github.install(f"team-{n}", BUILD_PERMISSIONS if n % 10 else {"metadata": "read"})
            for n in range(size // 20)
        ]
        busy = big.add_repository("busy")
        for number in range(size // 100):
            busy.open_pull(conflicting=number % 20 == 0)
        for n in range(1, size):
            repository = (small[n // 2 % len(small)] if n % 2 else big).add_repository(f"app-{n}")
            if n % 5:
                repository.protect()
            if n % 100 < 10:
                repository.open_pull(conflicting=True)
    return github
