"""What gateways and operators wait for, at a large size and at a tenth of it."""

from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.report import Row
from benchmarks.sections.reads import commands, lookups, pages, routes
from benchmarks.sections.reads.estate import estate
from benchmarks.sections.reads.growth import Timing, growth_row
from benchmarks.sizes import Sizes


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    async with estate(folder / "large", sizes.repositories) as large:
        async for row in lookups.measure(large, sizes):
            yield row
        async for row in pages.measure(large):
            yield row
        at_full: list[Timing] = await commands.time_each(large) + await routes.time_each(large)
    async with estate(folder / "small", sizes.repositories // 10) as small:
        at_tenth = await commands.time_each(small) + await routes.time_each(small)
    for tenth, full in zip(at_tenth, at_full, strict=True):
        yield growth_row(tenth, full)
