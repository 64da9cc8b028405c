"""Pull requests, their branches and their conflict triggers."""

from msgspec import Struct
from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED, partial_index
from store.vocabulary import (
    EndReason,
    Mergeability,
    PullState,
    Source,
)


@record
class BaseBranch(Table, table=True):
    """A branch that a pull request has targeted, and the last push delivered for it."""

    __tablename__ = "base_branches"
    __table_args__ = CLUSTERED

    repository_id: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    pushed_sha: str | None = None
    revision: int = 0


class Belief(Struct, frozen=True, omit_defaults=True):
    """What has been heard about one head on one base branch."""

    believed: Mergeability = "unknown"
    provisional: Mergeability = "unknown"
    provisional_since: float = 0
    saw_unknown: bool = False
    base_moved: bool = False
    asks: int = 0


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
    trigger_id: str | None = None
    check_due_at: float | None = None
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
