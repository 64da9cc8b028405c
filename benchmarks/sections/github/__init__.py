"""What hookstate asks of the simulated GitHub, which takes 100 ms over each call."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.report import Row
from benchmarks.sections.github import conflicts, sweeps
from benchmarks.sizes import Sizes


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    async for row in conflicts.measure(folder / "conflicts", sizes):
        yield row
    # This one sleeps through the settle time, so it runs beside the sweeps.
    stale = asyncio.create_task(conflicts.with_stale_answers(folder / "stale", sizes))
    try:
        swept = [row async for row in sweeps.measure(folder / "sweeps", sizes)]
        for row in (await stale, *swept):
            yield row
    finally:
        stale.cancel()
        await asyncio.wait([stale])
