"""Which news wins when deliveries and reads arrive out of order. Pure decisions."""

from enum import Enum, auto

from store.facts.pulls import PullDetails, PullRead
from store.tables.pulls import BaseBranch, Pull

# How long GitHub's API is given to catch up with its own webhooks, where no clock can tell.
API_LAG_SECONDS = 10


class Ordering(Enum):
    NEWER = auto()
    NEXT_MOVE = auto()
    """From the same second as the stored row, and it moves on from the stored head."""
    TIE = auto()
    """From the same second as the stored row, and it disagrees."""
    OLD_NEWS = auto()


def compare(stored: Pull, delivered: PullDetails, moved_from: str | None) -> Ordering:
    if stored.state == "merged":
        return Ordering.OLD_NEWS
    if delivered.updated_at > stored.updated_at:
        return Ordering.NEWER
    if delivered.updated_at < stored.updated_at:
        return Ordering.OLD_NEWS
    if delivered.state == "merged":
        return Ordering.NEWER
    if moved_from == stored.head_sha:
        return Ordering.NEXT_MOVE
    return Ordering.OLD_NEWS if agrees(stored, delivered) else Ordering.TIE


def read_lags(stored: Pull, read: PullDetails, now: float) -> bool:
    """Whether GitHub's API shows an earlier state than its webhooks have announced."""
    if stored.state == "merged":
        return read.state != "merged"
    if read.updated_at != stored.updated_at:
        return read.updated_at < stored.updated_at
    shows_previous_head = stored.head_sha != read.head_sha == stored.previous_head_sha
    return shows_previous_head and now < stored.head_moved_at + API_LAG_SECONDS


def read_ties(stored: Pull, read: PullDetails) -> bool:
    return read.updated_at == stored.updated_at and not agrees(stored, read)


def tie_seconds_left(stored: Pull, now: float) -> float:
    """Within one second no clock exposes a lagging read, so reads go on until none can lag."""
    return max(0, stored.tied_at + API_LAG_SECONDS - now)


def read_is_superseded(stored: Pull, read: PullRead, start_serial: int) -> bool:
    """Whether the row has changed since the read began."""
    # If all that came in between was the opening, an UNKNOWN still vouches for the next answer.
    is_untouched = stored.belief is None and stored.previous_head_sha is None
    is_same = stored.updated_at == read.pull.updated_at and agrees(stored, read.pull)
    heard = read.judgement.belief
    is_first_unknown = heard.saw_unknown and heard.believed == "unknown"
    return stored.revision > start_serial and not (is_untouched and is_same and is_first_unknown)


def pushed_since_read(base: BaseBranch | None, pull: Pull) -> bool:
    return base is not None and base.revision > pull.base_revision


def agrees(stored: Pull, other: PullDetails) -> bool:
    return (
        stored.state == other.state
        and stored.head_sha == other.head_sha
        and stored.head_ref == other.head_ref
        and stored.base_ref == other.base_ref
        and stored.draft == other.draft
    )
