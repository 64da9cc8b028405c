"""Facts about pull requests and their branches."""

from typing import Literal

from msgspec import Struct

from store.facts import Fact
from store.tables.pulls import Belief, Merge
from store.vocabulary import EndReason, Mergeability, PullState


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
    author: str | None = None


class PullDelivered(Fact, frozen=True):
    repository_id: int
    pull: PullDetails
    # The earlier head, where the delivery announces a move.
    moved_from: str | None = None


class Judgement(Struct, frozen=True):
    """What follows from one read, as `reconcile.conflicts.decision` has decided it."""

    # "open" also keeps a live trigger, and "leave" opens none. A reason ends one that is live.
    trigger: Literal["open", "leave"] | EndReason
    belief: Belief | None = None
    mergeability: Mergeability = "unknown"
    ask_again_in: float | None = None
    merge: Merge | None = None
    disputed: bool = False
    error: str | None = None


class PullRead(Fact, frozen=True):
    """The only fact that can open a trigger."""

    repository_id: int
    pull: PullDetails
    # The live tips of the two branches. GitHub's record of the head can trail its branch.
    head_tip: str | None
    base_tip: str | None
    judgement: Judgement


class PullUnreadable(Fact, frozen=True):
    repository_id: int
    number: int
    error: str
    is_hidden: bool


class PullUnlisted(Fact, frozen=True):
    """Stored as open, but absent from GitHub's listing of open pull requests."""

    repository_id: int
    number: int


class ChecksDone(Fact, frozen=True):
    """One pass of conflict checks is over. Pull requests that are due later need another."""

    repository_id: int
    # Some whose base was pushed are still waiting for their turn.
    has_backlog: bool


class ClaimsDue(Fact, frozen=True):
    """Claims in this repository may have run out."""

    repository_id: int


class BranchPushed(Fact, frozen=True):
    repository_id: int
    branch: str
    before: str | None
    # None if the push deleted the branch.
    after: str | None
    is_fast_forward: bool
