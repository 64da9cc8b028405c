"""Running a few calls at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar, cast

Item = TypeVar("Item")
T = TypeVar("T")


async def map_concurrently(
    call: Callable[[Item], Awaitable[T]], items: Iterable[Item], at_once: int
) -> list[T]:
    """The results in order. The first failure is raised once no call is left running."""
    turns = asyncio.Semaphore(at_once)

    async def in_turn(item: Item) -> T:
        async with turns:
            return await call(item)

    results = await asyncio.gather(*map(in_turn, items), return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[T], results)
