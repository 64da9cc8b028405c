"""Which news wins when deliveries and reads arrive out of order. Pure decisions."""

from enum import Enum, auto

from store.facts.pulls import PullDetails
from store.tables.pulls import Branch, Pull

# How long GitHub's API is given to catch up with its own webhooks, where no clock can tell.
API_LAG_SECONDS = 10
# How long a read that is dated before a webhook, and contradicts it, is held to be the wrong one.
LONGEST_LAG_SECONDS = 120
BEHIND_ITS_WEBHOOKS = "GitHub's API is behind its webhooks"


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
    if read.updated_at > stored.updated_at:
        return False
    if read.updated_at < stored.updated_at:
        # Bounded, since nothing promises that the API ever gives a webhook's `updated_at`.
        wait = API_LAG_SECONDS if agrees(stored, read) else LONGEST_LAG_SECONDS
        return is_recent(stored.heard_at, now, wait)
    shows_previous_head = stored.head_sha != read.head_sha == stored.previous_head_sha
    return shows_previous_head and is_recent(stored.head_moved_at, now)


def read_ties(stored: Pull, read: PullDetails) -> bool:
    return read.updated_at == stored.updated_at and not agrees(stored, read)


def tip_lags(branch: Branch | None, tip: str | None, now: float) -> bool:
    """Whether a read shows the tip that a push has just replaced."""
    if branch is None or not is_recent(branch.pushed_at, now):
        return False
    return branch.previous_sha == tip != branch.pushed_sha


def tip_doubt_seconds(branch: Branch | None, tip: str | None, now: float) -> float:
    """How long until a read that differs from the last push is sure to be the newer news."""
    return lag_seconds_left(branch.pushed_at, now) if branch and branch.pushed_sha != tip else 0


def is_recent(time: float, now: float, seconds: float = API_LAG_SECONDS) -> bool:
    """A time far in the future came from a wrong clock, and is not waited for."""
    return abs(now - time) < seconds


def lag_seconds_left(since: float, now: float) -> float:
    """How much longer a read may still miss what happened at that time."""
    return since + API_LAG_SECONDS - now if is_recent(since, now) else 0


def pushed_since_read(base: Branch | None, pull: Pull) -> bool:
    return base is not None and base.revision > pull.base_revision


def was_replaced(branch: Branch | None, tip: str, start_serial: int) -> bool:
    """Whether a push to another tip has been acknowledged since a read of this one began."""
    return branch is not None and branch.revision > start_serial and branch.pushed_sha != tip


def base_moved(base: Branch | None, pull: Pull, tip: str | None) -> bool:
    """Whether a read that shows this tip follows a push that the last read did not."""
    if tip != pull.base_sha:
        return True
    if base is None or not pushed_since_read(base, pull):
        return False
    # It takes a forced push to leave a tip and come back. Without one, the news was only late.
    return base.pushed_sha != tip or base.forced_revision > pull.base_revision


def agrees(stored: Pull, other: PullDetails) -> bool:
    return (
        stored.state == other.state
        and stored.head_sha == other.head_sha
        and stored.head_ref == other.head_ref
        and stored.base_ref == other.base_ref
        and stored.draft == other.draft
    )
