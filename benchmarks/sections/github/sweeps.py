"""Sweeping one large installation: the first time, again, and for an hour."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from benchmarks import stored
from benchmarks.report import Row, duration
from benchmarks.service import (
    GITHUB_LATENCY_SECONDS,
    NO_TIMERS,
    Hookstate,
    lift_quotas,
    serving,
)
from benchmarks.sizes import Sizes
from benchmarks.spending import Spent, spent
from fixtures.github import GitHub, Repository, Request
from fixtures.github.rest_repositories import BY_NAME
from hookstate.settings import Settings
from store.vocabulary import HOUR, JOB_NAMES, JobName

# A token lasts an hour, and hookstate replaces it when a tenth of that is left.
TOKENS_AN_HOUR = 1 / 0.9


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    github, size = _world(sizes.repositories), sizes.repositories
    [installation] = github.installations.values()
    real_quota = {name: quota.limit for name, quota in installation.quota.items()}
    lift_quotas(github)
    # The first picture is counted and not timed, so it need not wait for GitHub.
    async with github, serving(folder, github, **NO_TIMERS) as hookstate:
        await hookstate.idle()
        _check_reports(hookstate, github)
        first_picture = [each for each in github.requests if _is_for_protection(each)]
        first = spent(first_picture)
        daily = spent(each for each in first_picture if each.route.startswith("/repos/"))
        by_route = Counter(each.route.removeprefix(BY_NAME) for each in first_picture)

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
        "(a third unprotected, 1 in 30 under classic protection, the rest under the organization's "
        "ruleset, 1 in 150 with a ruleset of its own too; a tenth with an environment, of which a "
        "fifth limit its branches)",
        "300 or fewer",
        f"{protection.requests:,}, in {duration(again_seconds)}",
        protection.requests <= 300,
    )
    yield Row(
        "The first full picture of their protection, with bypasses and environments, quota lifted",
        f"{size // 2:,} requests or fewer",
        f"{first.requests:,} ({first.rest:,} REST calls, {first.points:,} points): "
        + ", ".join(f"{count:,} `{route}`" for route, count in by_route.most_common()),
        first.requests <= size // 2,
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
        shared = installation.add_ruleset(only=set())
        for n in range(size):
            repository = installation.add_repository(f"service-{n}", private=True)
            if n % 30 == 1:
                repository.protect()
            elif n % 3:
                shared.only.add(repository)
            if n % 150 == 2:
                repository.add_ruleset(bypass="always")
            if n % 10 == 0:
                policy = {0: "protected", 10: ["release/*"]}.get(n % 100)
                repository.add_environment("production", policy)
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


def _is_for_protection(request: Request) -> bool:
    """Listing the repositories counts, since there is no picture without it."""
    is_rest = request.route.startswith(BY_NAME) or request.route == "/installation/repositories"
    return (is_rest and "/pulls" not in request.route) or "query Protection" in request.query


def _check_reports(hookstate: Hookstate, github: GitHub) -> None:
    """A cheap sweep counts only if it is right, and leaves nothing unread."""

    def has_open_environment(repo: Repository) -> bool:
        policies = [each.policy for each in repo.environments.values()]
        return None in policies or ("protected" in policies and not repo.classic)

    truths: dict[str, Callable[[Repository], object]] = {
        "reason = 'no_rule'": lambda repo: not (repo.all_rulesets() or repo.classic),
        "pull_request = 'required' AND NOT app_can_bypass": (
            lambda repo: repo.all_rulesets() or repo.classic
        ),
        "open_environments != '[]'": has_open_environment,
        "open_environments IS NULL OR environments_unread": lambda repo: False,
    }
    for condition, holds in truths.items():
        expected = {repo.id for repo in github.repositories.values() if holds(repo)}
        query = f"SELECT repository_id FROM protections WHERE {condition}"
        if wrong := expected.symmetric_difference(stored.column(hookstate.database, query)):
            raise RuntimeError(f"{len(wrong)} repositories are wrong about {condition}")
