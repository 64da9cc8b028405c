"""What is left to do, and how the sweeps have gone."""

from msgspec import Struct
from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED
from store.vocabulary import (
    JobName,
    RunStatus,
    WorkKind,
)


@record
class Work(Table, table=True):
    """Something to look at. `subject` is a repository's id, an installation's, or 0 for the App."""

    __tablename__ = "work"
    __table_args__ = (Index("work_by_turn", "priority", "due_at"), CLUSTERED)

    kind: WorkKind = Field(primary_key=True, sa_type=String)
    subject: int = Field(primary_key=True)
    installation_id: int
    priority: int
    # While leased, this is when the lease runs out, and new requests collect in `again_at`.
    due_at: float
    lease: str | None = None
    again_at: float | None = None
    cooldown_until: float = 0
    streak: int = 0
    failures: int = 0
    last_error: str | None = None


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


@record
class RunItem(Table, table=True):
    """Work that a run still waits for. Only a read begun after `serial` counts."""

    __tablename__ = "run_items"
    __table_args__ = CLUSTERED

    kind: WorkKind = Field(primary_key=True, sa_type=String)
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
    succeeded_at: float | None = None
    last_error: str | None = None


@record
class Watermark(Table, table=True):
    """How far GitHub's delivery log has been applied."""

    __tablename__ = "watermark"

    id: int = Field(primary_key=True)
    delivered_at: float
    caught_up_at: float
    gap_found_at: float | None = None
    passes_held_up: int = 0
