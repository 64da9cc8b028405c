"""What gateways and operators wait for, at a large size and at a tenth of it."""

from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.report import Row
from benchmarks.sections.reads import commands, lookups, pages, routes
from benchmarks.sections.reads.estate import estate
from benchmarks.sections.reads.growth import growth_rows
from benchmarks.sizes import Sizes


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    async with estate(folder / "large", sizes.repositories) as large:
        async for row in lookups.measure(large, sizes):
            yield row
        async for row in pages.measure(large):
            yield row
        commands_at_full = await commands.time_each(large)
        routes_at_full = await routes.time_each(large)
    async with estate(folder / "small", sizes.repositories // 10) as small:
        for row in growth_rows("commands", await commands.time_each(small), commands_at_full):
            yield row
        for row in growth_rows("routes", await routes.time_each(small), routes_at_full):
            yield row
