"""Facts about pull requests and their branches."""

from msgspec import Struct

from store.facts import Fact
from store.tables.pulls import Belief
from store.vocabulary import (
    Mergeability,
    PullState,
)


class PullDetails(Struct, frozen=True):
    number: int
    node_id: str
    state: PullState
    head_ref: str
    head_sha: str
    base_ref: str
    from_fork: bool
    draft: bool
    updated_at: float


class PullDelivered(Fact, frozen=True):
    repository_id: int
    pull: PullDetails
    # The earlier head, where the delivery announces a move.
    moved_from: str | None = None


class Judgement(Struct, frozen=True):
    belief: Belief
    mergeability: Mergeability
    ask_again_in: float | None


class PullRead(Fact, frozen=True):
    """The only fact that can open a trigger."""

    repository_id: int
    pull: PullDetails
    base_sha: str | None
    judgement: Judgement


class PullUnreadable(Fact, frozen=True):
    repository_id: int
    number: int
    error: str


class PullUnlisted(Fact, frozen=True):
    """Stored as open, but absent from GitHub's listing of open pull requests."""

    repository_id: int
    number: int


class ChecksDone(Fact, frozen=True):
    """One pass of conflict checks is over. Pull requests that are due later need another."""

    repository_id: int


class BranchPushed(Fact, frozen=True):
    repository_id: int
    branch: str
    sha: str | None
