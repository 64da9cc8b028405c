"""Deliveries as operators see them."""

from datetime import datetime

from store.tables.deliveries import Delivery
from store.views import View, moment
from store.vocabulary import (
    DeliveryRoute,
    DeliveryStatus,
)


class DeliveryView(View):
    id: str
    event: str
    action: str | None
    received_at: datetime
    route: DeliveryRoute
    status: DeliveryStatus
    error: str | None
    installation_id: int | None
    repository_id: int | None
    pull_request: int | None


def delivery_view(delivery: Delivery) -> DeliveryView:
    return DeliveryView(
        id=delivery.id,
        event=delivery.event,
        action=delivery.action,
        received_at=moment(delivery.received_at),
        route=delivery.route,
        status=delivery.status,
        error=delivery.error,
        installation_id=delivery.installation_id,
        repository_id=delivery.repository_id,
        pull_request=delivery.number,
    )
