"""Facts about reading GitHub: where to look, what failed, how far its delivery log is applied."""

from store.facts import Fact
from store.vocabulary import (
    WorkKind,
)


class LookAgain(Fact, frozen=True):
    """Something may have changed, and only a read can tell what."""

    kind: WorkKind
    subject: int


class ReadFailed(Fact, frozen=True):
    kind: WorkKind
    subject: int
    error: str


class LogFollowed(Fact, frozen=True):
    delivered_at: float
    caught_up: bool


class LogHeldUp(Fact, frozen=True):
    """The next payload could not be fetched."""


class DeliveriesLost(Fact, frozen=True):
    """Some deliveries are beyond recovery, so only a full sweep can tell what they said."""
