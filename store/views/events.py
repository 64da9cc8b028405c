"""Events as gateways see them."""

from datetime import datetime
from typing import Any

from msgspec import Raw

from store.tables.feed import Actor, Event
from store.views import View, moment
from store.vocabulary import EventType, Source


class EventView(View):
    id: str
    type: EventType
    at: datetime
    source: Source
    delivery_id: str | None
    actor: Actor | None
    initial: bool
    installation_id: int | None
    repository: str | None
    repository_id: int | None
    data: Any


def event_view(event: Event) -> EventView:
    return EventView(
        id=str(event.id),
        type=event.type,
        at=moment(event.at),
        source=event.source,
        delivery_id=event.delivery_id,
        actor=Actor(event.actor_login or "", event.actor_id) if event.actor_id else None,
        initial=event.initial,
        installation_id=event.installation_id,
        repository=event.repository,
        repository_id=event.repository_id,
        data=Raw(event.data),
    )
