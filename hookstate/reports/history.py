"""Events and deliveries as the lines of a history. Pure."""

import json
from datetime import datetime
from itertools import groupby
from typing import Literal, get_args

from hookstate.reports.changes import describe
from hookstate.reports.wording import spoken
from store import deliveries
from store.tables.deliveries import Delivery
from store.tables.feed import Event
from store.views import View, moment
from store.vocabulary import EventType


def subject_of(event_type: str) -> str:
    return event_type.partition(".")[0]


TYPES_ABOUT: dict[str, list[EventType]] = {
    subject: list(types) for subject, types in groupby(get_args(EventType), subject_of)
}


class Step(View):
    at: datetime
    kind: Literal["delivery", "event", "read"]
    what: str
    detail: str
    delivery_id: str | None = None
    actor: str | None = None
    # The name that it had then.
    repository: str | None = None
    repository_id: int | None = None
    pull_request: int | None = None


def event_step(event: Event) -> Step:
    data = json.loads(event.data)
    number_field = {"pull_request": "number", "conflict": "pullRequest"}.get(subject_of(event.type))
    return Step(
        at=moment(event.at),
        kind="event",
        what=event.type,
        detail=describe(event.type, data),
        delivery_id=event.delivery_id,
        actor=event.actor_login,
        repository=event.repository,
        repository_id=event.repository_id,
        pull_request=data[number_field] if number_field else None,
    )


def delivery_step(delivery: Delivery) -> Step:
    detail = f"{delivery.status}, from the {spoken(delivery.route)}"
    if delivery.error:
        detail += f": {delivery.error}"
    return Step(
        moment(delivery.received_at), "delivery", deliveries.kind(delivery), detail, delivery.id
    )


def timeline(newest_first: list[Step]) -> list[Step]:
    """Oldest first. The events of one commit share a time, and keep the feed's order."""
    return sorted(newest_first, key=lambda step: step.at, reverse=True)[::-1]
