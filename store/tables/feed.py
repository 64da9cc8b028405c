"""The event feed, and the counters that order every change."""

from msgspec import Struct
from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.vocabulary import EventType, Source


class Actor(Struct, frozen=True):
    """The GitHub user who caused a delivery."""

    login: str
    id: int


@record
class Ledger(Table, table=True):
    """The one row of counters. The write lock guards it, so its order is commit order."""

    __tablename__ = "ledger"

    id: int = Field(primary_key=True)
    serial: int
    last_event: int
    pruned_through: int
    # The feed positions between which a restore by release 0.1 skipped. No event has the second.
    skipped: list[tuple[int, int]] = Field(sa_type=JsonText)
    # The App's id, where it is known. It is here because every delivery is checked against it.
    app_id: int | None = None


@record
class Event(Table, table=True):
    __tablename__ = "events"
    __table_args__ = (
        Index("events_by_type", "type", "id"),
        Index("events_by_repository", "repository_id", "type", "id", "account_id"),
        Index("events_by_account", "account_id", "type", "id"),
    )

    id: int = Field(primary_key=True)
    type: EventType = Field(sa_type=String)
    at: float
    source: Source = Field(sa_type=String)
    delivery_id: str | None
    data: str
    account_id: int | None = None
    installation_id: int | None = None
    repository_id: int | None = None
    repository: str | None = None
    factory: str | None = None
    actor_login: str | None = None
    actor_id: int | None = None
    # Met on first sight: it tells how things are, not that they changed.
    initial: bool = False
