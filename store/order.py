"""Which news wins when deliveries and reads arrive out of order. Pure decisions."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby

from store.facts import PullDetails
from store.tables import HeadMove, Pull

# How long GitHub's API is given to catch up with its own webhooks, where no clock can tell.
API_LAG_SECONDS = 10


class Standing(Enum):
    NEWER = auto()
    NEXT_MOVE = auto()
    """From the same second as the stored row, and it moves on from the stored head."""
    DISPUTED = auto()
    """From the same second as the stored row, and it disagrees."""
    OLD_NEWS = auto()


def standing(stored: Pull, delivered: PullDetails, moved_from: str | None) -> Standing:
    if stored.state == "merged":
        return Standing.OLD_NEWS
    if delivered.updated_at > stored.updated_at:
        return Standing.NEWER
    if delivered.updated_at < stored.updated_at:
        return Standing.OLD_NEWS
    if delivered.state == "merged":
        return Standing.NEWER
    if moved_from == stored.head_sha:
        return Standing.NEXT_MOVE
    return Standing.OLD_NEWS if agrees(stored, delivered) else Standing.DISPUTED


def read_lags(stored: Pull, read: PullDetails, now: float) -> bool:
    """Whether GitHub's API shows an earlier state than its webhooks have announced."""
    if stored.state == "merged":
        return read.state != "merged"
    if read.updated_at != stored.updated_at:
        return read.updated_at < stored.updated_at
    shows_previous_head = stored.head_sha != read.head_sha == stored.previous_head_sha
    return shows_previous_head and now < stored.head_moved_at + API_LAG_SECONDS


def read_disputes(stored: Pull, read: PullDetails) -> bool:
    return read.updated_at == stored.updated_at and not agrees(stored, read)


def doubt_left(stored: Pull, now: float) -> float:
    """For how many more seconds a read of a row that was in trouble may be one that lags."""
    return max(0, stored.head_moved_at + API_LAG_SECONDS - now) if stored.failures else 0


def agrees(stored: Pull, other: PullDetails) -> bool:
    return (
        stored.state == other.state
        and stored.head_sha == other.head_sha
        and stored.head_ref == other.head_ref
        and stored.base_ref == other.base_ref
        and stored.draft == other.draft
    )


def in_sequence(moves: Sequence[HeadMove]) -> list[HeadMove]:
    """Moves sorted by time, with those of one second chained head to tail."""
    ordered: list[HeadMove] = []
    for _, same_second in groupby(moves, key=lambda move: move.at):
        left = list(same_second)
        while left:
            head = ordered[-1].after if ordered else None
            landings = {move.after for move in left}
            following = min(left, key=lambda move: (move.before != head, move.before in landings))
            left.remove(following)
            ordered.append(following)
    return ordered
