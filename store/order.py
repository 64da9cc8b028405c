"""Which news wins when deliveries and reads arrive out of order. Pure decisions."""

from enum import Enum, auto

from store.facts import PullDetails, PullRead
from store.tables import BaseBranch, Pull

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
    """Within one second no clock exposes a lagging read, so reads go on until none can lag."""
    return max(0, stored.disputed_at + API_LAG_SECONDS - now)


def is_outrun(stored: Pull, read: PullRead, ticket: int) -> bool:
    """Whether the row has changed since the read began."""
    # If all that came in between was the opening, an UNKNOWN still vouches for the next answer.
    is_untouched = stored.belief is None and stored.previous_head_sha is None
    is_same = stored.updated_at == read.pull.updated_at and agrees(stored, read.pull)
    heard = read.judgement.belief
    is_first_unknown = heard.saw_unknown and heard.believed == "unknown"
    return stored.revision > ticket and not (is_untouched and is_same and is_first_unknown)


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
