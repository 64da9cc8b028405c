"""What is left to do, and how the sweeps have gone."""

from msgspec import Struct
from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED, partial_index
from store.vocabulary import JobName, RunStatus

APP = 0
"""The subject, and the installation, of work that concerns the whole App."""

# Only sweeps queue rows by the thousand, so a delivery need not pay for their index.
IS_SWEEP = "priority >= 2"


@record
class Work(Table, table=True):
    """Something to look at. `subject` is a repository's id, an installation's, or `APP`."""

    __tablename__ = "work"
    __table_args__ = (
        Index("work_by_turn", "priority", "due_at", "installation_id"),
        partial_index(
            "sweeps_by_lane",
            *("installation_id", "priority", "kind", "due_at", "scheduled_at"),
            where=IS_SWEEP,
        ),
        CLUSTERED,
    )

    kind: str = Field(primary_key=True)
    subject: int = Field(primary_key=True)
    installation_id: int
    priority: int
    # While leased, this is when the lease runs out, and new requests collect in `again_at`.
    due_at: float
    # When it was enqueued, leased or put off. Of rows due together, the earliest goes first.
    scheduled_at: float = 0
    lease: str | None = None
    again_at: float | None = None
    cooldown_until: float = 0
    # Passes in a row that asked for a cooldown.
    streak: int = 0
    # Passes in a row that failed.
    failures: int = 0


@record
class FanOut(Table, table=True):
    """A step that has been done for the repositories up to the id `after`."""

    __tablename__ = "fan_outs"

    step: str = Field(primary_key=True)
    installation_id: int = Field(primary_key=True)
    argument: str = Field(primary_key=True)
    factory: str
    # The `Cause` of the transaction that asked for it, as JSON.
    cause: str
    after: int = 0
    # It was asked for again on the way, so it starts over at the end.
    again: bool = False


class RunError(Struct, rename="camel"):
    installation_id: int | None
    repository: str | None
    message: str


@record
class Run(Table, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        Index("runs_in_order", "serial"),
        Index("runs_by_factory", "factory", "serial"),
    )

    id: str = Field(primary_key=True)
    serial: int
    job: JobName = Field(sa_type=String)
    factory: str
    installation_id: int | None
    repository: str | None
    created_at: float
    status: RunStatus = Field(default="queued", sa_type=String)
    total: int = 0
    done: int = 0
    failed: int = 0
    errors: list[RunError] = Field(default=[], sa_type=JsonText)
    waiting_until: float | None = None
    finished_at: float | None = None
    # Its work is still being enqueued, so `total` will grow.
    is_fanning_out: bool = False


@record
class RunItem(Table, table=True):
    """Work that a run still waits for. Only a read begun after `serial` counts."""

    __tablename__ = "run_items"
    __table_args__ = CLUSTERED

    kind: str = Field(primary_key=True)
    subject: int = Field(primary_key=True)
    run_id: str = Field(primary_key=True)
    serial: int


@record
class SweepState(Table, table=True):
    """How the full sweeps of one job have gone."""

    __tablename__ = "jobs"

    name: JobName = Field(primary_key=True, sa_type=String)
    started_at: float | None = None
    finished_at: float | None = None
    # The last good read: all was read, bar repositories that are unreadable by themselves.
    succeeded_at: float | None = None
    last_error: str | None = None
    # When the latest finished sweep began. Everything has been tried since then.
    complete_as_of: float | None = None
    # The sweep under way.
    run_id: str | None = None
    # When it last got further or, while it waits for quota, when it will go on.
    advanced_at: float = 0

    @property
    def took_seconds(self) -> float | None:
        began, ended = self.complete_as_of, self.finished_at
        return max(0, ended - began) if began and ended else None


@record
class Watermark(Table, table=True):
    """How far GitHub's delivery log has been applied."""

    __tablename__ = "watermark"

    id: int = Field(primary_key=True)
    delivered_at: float
    caught_up_at: float
    gap_found_at: float | None = None
    passes_held_up: int = 0
    # Attempts can appear in the log late. None is still expected with an earlier date than this.
    complete_before: float = 0


@record
class Pruning(Table, table=True):
    """How far history has been pruned."""

    __tablename__ = "pruning"

    id: int = Field(primary_key=True)
    pruned_before: float = 0
    # The latest time that pruning has believed the clock to tell.
    trusted_time: float | None = None
