"""From head moves as they were recorded to the history that a gateway reads. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from store.tables.pulls import HeadMove

_identity = attrgetter("at", "before", "after")


def history(recorded: Sequence[HeadMove]) -> list[HeadMove]:
    """Each move once. GitHub's announcement of a move replaces our earlier guess at it."""
    kept: dict[object, HeadMove] = {}
    guesses: defaultdict[str, list[HeadMove]] = defaultdict(list)
    for move in recorded:
        if move.inferred:
            guesses[move.after].append(move)
        elif guess := next((each for each in guesses[move.after] if each.at >= move.at), None):
            guesses[move.after].remove(guess)
            kept.pop(_identity(guess), None)
        kept[_identity(move)] = move
    return in_sequence(sorted(kept.values(), key=_identity))


def in_sequence(moves: Sequence[HeadMove]) -> list[HeadMove]:
    """Moves sorted by time, with those of one second chained head to tail."""
    ordered: list[HeadMove] = []
    for _, same_second in groupby(moves, key=lambda move: move.at):
        left = list(same_second)
        while left:
            head = ordered[-1].after if ordered else None
            landings = {move.after for move in left}
            starts = {move.before for move in left}
            # A move that nothing follows goes last, or it would strand the others.
            following = min(
                left, key=lambda m: (m.before != head, m.before in landings, m.after not in starts)
            )
            left.remove(following)
            ordered.append(following)
    return ordered
