"""Pull requests, their branches, their conflict triggers and the claims on those."""

from msgspec import Struct
from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED, partial_index
from store.vocabulary import EndReason, Mergeability, PullState, Source


@record
class Branch(Table, table=True):
    """The last push delivered for a base, a trigger's head, or any branch pushed during a read."""

    __tablename__ = "branches"
    __table_args__ = CLUSTERED

    repository_id: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    pushed_sha: str | None = None
    revision: int = 0
    # The `revision` of the last push that was not a fast-forward.
    forced_revision: int = 0
    previous_sha: str | None = None
    pushed_at: float = 0
    # A trigger may be live on it. This spares pushes to other branches the search for one.
    is_head: bool = False


class Belief(Struct, frozen=True, omit_defaults=True):
    """What GitHub last said of one head on one base branch."""

    answer: Mergeability = "unknown"
    # When it began to give this answer.
    since: float = 0
    # Until then, the answer may be about the commits before the last push.
    stale_until: float = 0
    asks: int = 0
    # When REST was last asked, during this run of UNKNOWN.
    nudged_at: float = 0


class Merge(Struct, frozen=True):
    """The outcome of hookstate's own merge of two commits. It is clean if no file conflicts."""

    head_sha: str
    base_sha: str
    merge_base_sha: str
    conflicting_files: list[str]
    is_complete: bool


# Rare, so that a head move touches no index of due times.
CLOSED_AND_DUE = "state != 'open' AND check_due_at IS NOT NULL"


@record
class Pull(Table, table=True):
    __tablename__ = "pulls"
    __table_args__ = (
        Index("pulls_by_state", "repository_id", "state", "number"),
        partial_index("closed_pulls_due", "repository_id", "check_due_at", where=CLOSED_AND_DUE),
        CLUSTERED,
    )

    repository_id: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    node_id: str
    state: PullState = Field(sa_type=String)
    head_ref: str
    head_sha: str
    base_ref: str
    from_fork: bool
    draft: bool
    updated_at: float
    author: str | None = None
    # When `updated_at` last advanced, by our clock.
    heard_at: float = 0
    # Last heard of under a former owner, so the present one is not shown it.
    inherited: bool = False
    revision: int = 0
    last_move_id: int | None = None
    previous_head_sha: str | None = None
    head_moved_at: float = 0
    # GitHub dates changes to the second. This is when two reports with one date last differed.
    tied_at: float = 0
    # The base's tip at the last read, and the ledger's serial when that read began.
    base_sha: str | None = None
    base_revision: int = 0
    mergeability: Mergeability = Field(default="unknown", sa_type=String)
    belief: Belief | None = Field(default=None, sa_type=JsonText)
    merge: Merge | None = Field(default=None, sa_type=JsonText)
    disputed: bool = False
    # A conflict was found, but opened no trigger because the base was pushed during its merge.
    was_outrun: bool = False
    trigger_id: str | None = None
    check_due_at: float | None = None
    check_scheduled_at: float = 0
    checked_at: float | None = None
    failures: int = 0
    last_error: str | None = None


@record
class HeadMove(Table, table=True):
    """A pull request's moves form a chain from its `last_move_id`, in the order recorded.

    So the table only grows at its end. An index by pull request would cost a tenth of ingest.
    """

    __tablename__ = "head_moves"

    id: int = Field(primary_key=True)
    earlier_id: int | None
    repository_id: int
    number: int
    at: float
    before: str
    after: str
    source: Source = Field(sa_type=String)
    # Worked out from two differing heads, rather than announced by GitHub.
    inferred: bool


@record
class Trigger(Table, table=True):
    __tablename__ = "triggers"
    __table_args__ = (
        partial_index(
            "one_live_trigger", "repository_id", "number", where="ended_at IS NULL", unique=True
        ),
        partial_index("live_triggers", "serial", where="ended_at IS NULL"),
        Index("triggers_in_order", "serial", unique=True),
        # With all that a list is filtered by, so that only the rows of its page are read.
        Index("triggers_by_repository", "repository_id", "serial", "number", "ended_at"),
    )

    id: str = Field(primary_key=True)
    serial: int
    repository_id: int
    installation_id: int
    number: int
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str | None
    from_fork: bool
    draft: bool
    detected_at: float
    checked_at: float
    ended_at: float | None = None
    end_reason: EndReason | None = Field(default=None, sa_type=String)
    author: str | None = None
    # The proof, for `head_sha` and `base_sha`. Release 0.1 opened triggers without one.
    merge: Merge | None = Field(default=None, sa_type=JsonText)


@record
class Claim(Table, table=True):
    """Who builds a conflict. It belongs to the head commit, so it outlives a trigger's id."""

    __tablename__ = "claims"
    __table_args__ = CLUSTERED

    repository_id: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    head_sha: str = Field(primary_key=True)
    factory: str
    # None once it has been released, or its lapse has been announced.
    holder: str | None
    claimed_at: float
    expires_at: float
    attempt: int

    @property
    def term(self) -> float:
        return self.expires_at - self.claimed_at

    def is_held(self, now: float) -> bool:
        return self.holder is not None and now < self.expires_at
