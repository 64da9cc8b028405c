"""Sweeping one large installation: the first time, again, and for an hour."""

import time
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import stored
from benchmarks.report import REPORTED, Row, duration
from benchmarks.service import (
    GITHUB_LATENCY_SECONDS,
    NO_TIMERS,
    Hookstate,
    lift_quotas,
    serving,
    until,
)
from benchmarks.sizes import Sizes
from benchmarks.spending import Spent, spent
from fixtures.github import GitHub, Request
from hookstate.settings import Settings
from store.vocabulary import HOUR, JOB_NAMES, JobName

# A token lasts an hour, and hookstate replaces it when a tenth of that is left.
TOKENS_AN_HOUR = 1 / 0.9


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    github, size = _world(sizes.repositories), sizes.repositories
    [installation] = github.installations.values()
    real_quota = {name: quota.limit for name, quota in installation.quota.items()}
    lift_quotas(github)
    github.latency = GITHUB_LATENCY_SECONDS
    async with github, serving(folder, github, **NO_TIMERS) as hookstate:
        began = time.monotonic()

        async def all_have_verdicts() -> bool:
            return stored.count(hookstate.database, "protections WHERE checked_at > 0") == size

        await until(all_have_verdicts, pause=0.25)
        first_seconds = time.monotonic() - began
        # What follows is counted and not timed, so it need not wait for GitHub.
        github.latency = 0
        await hookstate.idle()
        _check_verdicts(hookstate, github)
        daily = spent(filter(_is_daily, github.requests))
        first = spent(each for each in github.requests if not (_is_daily(each) or _is_pulls(each)))

        github.latency = GITHUB_LATENCY_SECONDS
        protection, again_seconds = await _run(hookstate, github, "protection")
        github.latency = 0
        steady = {"protection": protection}
        for job in JOB_NAMES:
            steady[job] = steady.get(job) or (await _run(hookstate, github, job))[0]

        voided = 0
        for job in (job for job in JOB_NAMES if steady[job].not_modified):
            github.expire_tokens()
            voided += (await _run(hookstate, github, job))[0].rest - steady[job].rest
        memory = hookstate.peak_megabytes()

    yield Row(
        f"GitHub requests for a repeated protection sweep of {size:,} repositories "
        "(a third each with a ruleset, classic protection and none)",
        "300 or fewer",
        f"{protection.requests:,}, in {duration(again_seconds)}",
        protection.requests <= 300,
    )
    yield Row(
        "The first sweep, from an empty store until each repository has a verdict, quota lifted",
        REPORTED,
        f"{first.requests:,} requests ({first.rest:,} REST calls, {first.points:,} points) in "
        f"{duration(first_seconds)}; {daily.requests:,} more for the daily details",
    )
    yield Row("Peak memory during those sweeps", "Under 150 MB", f"{memory:.0f} MB", memory < 150)

    runs = {job: HOUR / getattr(Settings, f"{job}_interval") for job in JOB_NAMES}
    swept = sum(steady[job].rest * runs[job] for job in JOB_NAMES)
    rest = swept + voided * TOKENS_AN_HOUR + daily.rest / 24
    points = sum(steady[job].points * runs[job] for job in JOB_NAMES)
    pulls = sum(len(each.pulls) for each in github.repositories.values())
    yield Row(
        f"An hour at the default intervals, {size:,} repositories and {pulls:,} open pull requests "
        "in one installation. Worked out: one steady run of each job times its runs an hour, plus "
        "the ETags that a new token voids, plus a 24th of the daily reads",
        "Under half of each quota",
        f"{rest:,.0f} REST calls, {rest / real_quota['core']:.0%} of {real_quota['core']:,} "
        f"(runs {swept:,.0f}, new tokens {voided * TOKENS_AN_HOUR:,.0f}, daily "
        f"{daily.rest / 24:,.0f}); {points:,.0f} GraphQL points, "
        f"{points / real_quota['graphql']:.0%} of {real_quota['graphql']:,}",
        rest < real_quota["core"] / 2 and points < real_quota["graphql"] / 2,
    )


def _world(size: int) -> GitHub:
    github = GitHub()
    github.tick = 0
    with github.quietly():
        installation = github.install("acme")
        for n in range(size):
            repository = installation.add_repository(f"service-{n}")
            if n % 3 == 0:
                repository.add_ruleset()
            elif n % 3 == 1:
                repository.protect()
            # Most have one; a few have more than the first page of a listing holds.
            for number in range(101 if n % 100 == 0 else 1):
                repository.open_pull(f"change-{number}")
    return github


async def _run(hookstate: Hookstate, github: GitHub, job: JobName) -> tuple[Spent, float]:
    github.requests.clear()
    began = time.monotonic()
    await hookstate.reconcile(job)
    seconds = time.monotonic() - began
    await hookstate.idle()
    return spent(github.requests), seconds


def _is_daily(request: Request) -> bool:
    return "/environments" in request.route or "/rulesets/" in request.route


def _is_pulls(request: Request) -> bool:
    return "mergeable" in request.query


def _check_verdicts(hookstate: Hookstate, github: GitHub) -> None:
    """A cheap sweep counts only if it is right."""
    protected = {each.id for each in github.repositories.values() if each.rulesets or each.classic}
    required = "SELECT repository_id FROM protections WHERE pull_request = 'required'"
    if wrong := protected.symmetric_difference(stored.column(hookstate.database, required)):
        raise RuntimeError(f"{len(wrong)} protection verdicts are wrong")
