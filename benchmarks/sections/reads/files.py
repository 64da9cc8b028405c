"""Reading a watched file that has not changed, beside reading an access report."""

from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from benchmarks import wrk
from benchmarks.report import Row, duration
from benchmarks.rounds import in_turns
from benchmarks.service import NO_TIMERS, lift_quotas, serving
from benchmarks.sizes import Sizes
from benchmarks.spending import spent
from fixtures.github import GitHub

POLICY = ".outerlayer/policy.yaml"


def _policy(number: int) -> str:
    return "".join(
        f"job-{number}-{line}: {{contents: read, issues: write}}\n" for line in range(24)
    )


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    github = GitHub()
    with github.quietly():
        installation = github.install("acme")
        installation.add_ruleset()
        for number in range(sizes.repositories // 10):
            repository = installation.add_repository(f"service-{number}")
            repository.push(files={POLICY: _policy(number)})
    lift_quotas(github)
    names = [each.full_name for each in github.repositories.values()]
    async with github, serving(folder, github, **NO_TIMERS) as hookstate:
        await hookstate.idle()
        github.requests.clear()
        turns = []
        for number, ending in enumerate((f"files/{POLICY}", "access")):
            paths = folder / f"paths-{number}"
            paths.write_text("".join(f"/v1/repositories/{name}/{ending}\n" for name in names))
            turns.append(partial(wrk.get_each, hookstate.server.url, paths, hookstate.key))
        await turns[0](sizes.warm_up_seconds)
        file, report = await in_turns(sizes, *turns)
        requests = spent(github.requests).requests
    what = f"an unchanged watched file of {len(_policy(0)):,} bytes, in {len(names):,} repositories"
    yield Row(f"GitHub requests for reading {what}", "0", str(requests), requests == 0)
    yield Row(
        f"Reading {what}",
        "As fast as an access report",
        f"{file.rate:,.0f}/s, p99 {duration(file.p99)}; a report {report.rate:,.0f}/s",
        file.rate >= report.rate,
    )
