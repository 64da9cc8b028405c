"""Deliveries and their payloads."""

from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import Table, record
from store.tables import partial_index
from store.vocabulary import (
    DeliveryRoute,
    DeliveryStatus,
)


@record
class Delivery(Table, table=True):
    __tablename__ = "deliveries"
    __table_args__ = (
        # Filters search this one index, which only grows at its end. One of their own would
        # cost each delivery a page.
        Index("deliveries_in_order", "received_at", "repository_id", "number", "event"),
        partial_index("failed_deliveries", "received_at", where="error IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    event: str
    received_at: float
    route: DeliveryRoute = Field(sa_type=String)
    status: DeliveryStatus = Field(default="ignored", sa_type=String)
    action: str | None = None
    installation_id: int | None = None
    repository_id: int | None = None
    number: int | None = None
    error: str | None = None
    # Where its payload lies in that bundle, once unpacked.
    bundle_id: int = 0
    payload_start: int = 0
    payload_end: int = 0


@record
class Bundle(Table, table=True):
    """The payloads of one commit, end to end and compressed."""

    __tablename__ = "bundles"

    id: int = Field(primary_key=True)
    at: float
    packed: bytes
