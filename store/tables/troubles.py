"""What keeps work from getting done, for health to report."""

from typing import Literal

from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import Table, record
from store.tables import CLUSTERED
from store.vocabulary import JobName

# Only `unreadable` is known to concern one repository alone.
FailureCause = Literal["outage", "refused", "internal", "unreadable"]
HoldupCause = Literal["rate_limited", "no_answer", "crashing"]


@record
class Failure(Table, table=True):
    """Work whose last try failed. The next success deletes it."""

    __tablename__ = "failures"
    __table_args__ = (Index("failures_by_job", "job", "cause", "since"), CLUSTERED)

    kind: str = Field(primary_key=True)
    subject: int = Field(primary_key=True)
    job: JobName = Field(sa_type=String)
    installation_id: int
    repository_id: int | None
    cause: FailureCause = Field(sa_type=String)
    error: str
    since: float
    failed_at: float


@record
class Holdup(Table, table=True):
    """A time in which an installation's work, or the App's, stands still without failing."""

    __tablename__ = "holdups"

    installation_id: int = Field(primary_key=True)
    cause: HoldupCause = Field(primary_key=True, sa_type=String)
    since: float
    until: float
