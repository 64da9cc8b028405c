"""Running a few calls at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable


async def map_concurrently[Item, T](
    call: Callable[[Item], Awaitable[T]], items: Iterable[Item], at_once: int
) -> list[T]:
    """The results in order. The first failure is raised once no call is left running."""
    turns = asyncio.Semaphore(at_once)

    async def in_turn(item: Item) -> T:
        async with turns:
            return await call(item)

    tasks = [asyncio.create_task(in_turn(item)) for item in items]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
