"""Facts about reading GitHub: where to look, and how far its delivery log is applied."""

from store.facts import Fact
from store.queue.kinds import WorkKind


class LookAgain(Fact, frozen=True):
    """Something may have changed, and only a read can tell what."""

    kind: WorkKind
    subject: int


class LogFollowed(Fact, frozen=True):
    """The log is applied up to the attempt of this date, and no further."""

    delivered_at: float


class LogCaughtUp(Fact, frozen=True):
    # The date of the newest attempt. None if the log is empty.
    delivered_at: float | None
    # No more attempts are expected to appear with an earlier date than this.
    complete_before: float


class LogHeldUp(Fact, frozen=True):
    """The next payload could not be fetched."""


class DeliveriesLost(Fact, frozen=True):
    """Some deliveries are beyond recovery, so only a full sweep can tell what they said."""
