"""How many single reads a second, key check included."""

import random
from collections.abc import AsyncIterator
from functools import partial

from benchmarks import wrk
from benchmarks.report import Row, duration
from benchmarks.rounds import in_turns
from benchmarks.sections.reads.estate import MANY_LINKS, Estate
from benchmarks.sizes import Sizes
from store.vocabulary import DEFAULT_FACTORY

TARGET_RATE = 10_000


async def measure(estate: Estate, sizes: Sizes) -> AsyncIterator[Row]:
    hookstate, github = estate.hookstate, estate.github
    visible = {
        DEFAULT_FACTORY: list(github.repositories.values()),
        MANY_LINKS: [github.names[name] for name in estate.links[MANY_LINKS]],
    }
    cases, turns = [], []
    for factory, repositories in visible.items():
        pulls = [f"{each.full_name}/pulls/{n}" for each in repositories for n in each.pulls]
        reports = [f"{each.full_name}/access" for each in repositories]
        for thing, paths in (("pull request", pulls), ("access report", reports)):
            random.Random(0).shuffle(paths)
            file = hookstate.deployment.folder / f"paths-{len(cases)}"
            file.write_text("".join(f"/v1/repositories/{path}\n" for path in paths))
            cases.append(f"one {thing} of {len(paths):,}, with a key of the factory `{factory}`")
            turns.append(partial(wrk.get_each, hookstate.server.url, file, estate.keys[factory]))
    await turns[0](1)
    loads = await in_turns(sizes, *turns)
    for case, load in zip(cases, loads, strict=True):
        yield Row(
            f"Reading {case}",
            f"{TARGET_RATE:,} a second",
            f"{load.rate:,.0f}/s; p99 {duration(load.p99)}",
            load.rate >= TARGET_RATE,
        )
