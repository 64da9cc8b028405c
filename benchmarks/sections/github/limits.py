"""The first sweeps of a large installation, against GitHub's real speed and secondary limits."""

import asyncio
import gc
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from benchmarks import stored
from benchmarks.report import Row
from benchmarks.service import NO_TIMERS, Hookstate, lift_quotas, serving, until
from benchmarks.sizes import Sizes
from benchmarks.spending import spent
from fixtures.github import GitHub
from fixtures.github.secondary_limits import LIMITS, SecondaryLimits

# GitHub's minute and response times, and hookstate's minute, are all this many times shorter.
SPEED = 100
VERIFY_EVERY_SECONDS = 30
SERVER_WITH_SHORT_MINUTE = (
    sys.executable,
    "-c",
    f"from hookstate import cli, connections; connections.MINUTE_SECONDS /= {SPEED}; cli.main()",
)


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    github = _world(sizes.repositories)
    limits = github.secondary_limits = SecondaryLimits(SPEED)
    # A collection of the whole world would stall the calls in flight for a simulated half minute.
    gc.freeze()
    settings = {**NO_TIMERS, "GITHUB_LIMIT_FACTOR": 1, "RATE_LIMIT": 10**6}
    async with (
        github,
        serving(folder, github, command=SERVER_WITH_SHORT_MINUTE, **settings) as hookstate,
    ):
        began = time.monotonic()
        await hookstate.request("PUT", "/v1/factories/default", json={"resolveConflicts": True})
        trigger = await _first_trigger(hookstate, github)
        swept = asyncio.create_task(hookstate.idle(horizon=0))
        answers = []
        while not swept.done():
            answers.append(await _verify(hookstate, trigger))
            await asyncio.wait([swept], timeout=VERIFY_EVERY_SECONDS / SPEED)
        await swept
        minutes = (time.monotonic() - began) * SPEED / 60
        verdicts = stored.count(hookstate.database, "protections WHERE checked_at > 0")
    if verdicts != sizes.repositories:
        raise RuntimeError(f"the sweep ended with {verdicts} verdicts")

    times = [each for each in answers if each is not None]
    peaks = ", ".join(f"{limits.peaks[name]:.0f} of {most} {name}" for name, most in LIMITS.items())
    yield Row(
        f"The first sweeps of {sizes.repositories:,} repositories against GitHub's secondary "
        f"limits, at about 4 s for a query of 50, with a `verify` every {VERIFY_EVERY_SECONDS} s. "
        f"Hourly quotas lifted; the minute and GitHub's response times run {SPEED} times faster",
        "No secondary limit; every `verify` 200",
        f"{limits.refusals} refusals in {spent(github.requests).requests:,} requests over "
        f"{minutes:.0f} simulated minutes; {len(times)} of {len(answers)} `verify` 200, median "
        f"{median(times or [0]) * 1000:.0f} ms unscaled. The busiest minute: {peaks}",
        limits.refusals == 0 and len(times) == len(answers),
    )


def _world(size: int) -> GitHub:
    github = GitHub()
    github.tick = github.unknown_reads = 0
    with github.quietly():
        installation = github.install("acme")
        installation.add_ruleset()
        for n in range(size):
            repository = installation.add_repository(f"service-{n}")
            if n % 10 == 0:
                repository.open_pull()
    lift_quotas(github)
    return github


async def _first_trigger(hookstate: Hookstate, github: GitHub) -> str:
    """By webhook, since a sweep might come to its repository last."""
    next(iter(github.repositories.values())).open_pull("stale", conflicting=True)
    await github.deliver(url=hookstate.server.webhook_url)

    async def triggers() -> list[dict[str, str]]:
        return (await hookstate.get("/v1/conflict-triggers"))["data"]

    await until(triggers)
    return (await triggers())[0]["id"]


async def _verify(hookstate: Hookstate, trigger: str) -> float | None:
    """The seconds that a 200 took, or None for any other answer."""
    try:
        return await hookstate.seconds_for("POST", f"/v1/conflict-triggers/{trigger}/verify")
    except RuntimeError:
        return None
