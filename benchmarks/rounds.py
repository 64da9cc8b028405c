"""Taking turns, so that a noisy moment falls on every contender alike."""

from collections.abc import Awaitable, Callable, Iterable

from benchmarks.sizes import Sizes
from benchmarks.wrk import Load, Player, typical

Turn = Callable[[float], Awaitable[Load]]


async def warm_up(sizes: Sizes, players: Iterable[Player]) -> None:
    for player in players:
        await player.play(sizes.warm_up_seconds)


async def in_turns(sizes: Sizes, *turns: Turn) -> list[Load]:
    """The median round of each. A turn is given the seconds that it should last."""
    rounds = [[await turn(sizes.round_seconds) for turn in turns] for _ in range(sizes.rounds)]
    return [typical(each) for each in zip(*rounds, strict=True)]
