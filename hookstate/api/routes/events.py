"""The event feed."""

import time
from typing import Annotated, get_args

from msgspec import UNSET, Meta, UnsetType

from hookstate.api.errors import ApiError
from hookstate.api.names import FullName
from hookstate.api.paging import Feed, FeedPosition, Paged
from hookstate.api.routing import Call, route
from hookstate.times import parse_since
from store.queries import events
from store.views.events import EventView, event_view
from store.vocabulary import EventType

LONGEST_WAIT_SECONDS = 300
EVENT_TYPES: dict[str, EventType] = {name: name for name in get_args(EventType)}

Cursor = Annotated[
    str, Meta(pattern="^(now|[0-9]{1,18})$", description="From the page before, or `now`.")
]
TypeList = Annotated[str, Meta(max_length=2000, description="Event types, with commas between.")]
Since = Annotated[
    str, Meta(max_length=64, description="An RFC 3339 time, a date, or so long ago: `12h`, `7d`.")
]
Wait = Annotated[
    float, Meta(ge=0, le=LONGEST_WAIT_SECONDS, description="Seconds to hold an empty page.")
]


class Events(Paged, kw_only=True):
    cursor: Cursor | UnsetType = UNSET
    type: TypeList | UnsetType = UNSET
    repository: FullName | UnsetType = UNSET
    since: Since | UnsetType = UNSET
    wait: Wait = 0


@route("GET", "/v1/events", errors=["cursor_expired"])
async def list_events(call: Call, params: Events) -> Feed[EventView]:
    """Every change, oldest first. The cursor is never null, and advances on empty pages too."""
    types = [] if params.type is UNSET else [_known(name) for name in params.type.split(",")]
    try:
        since = 0 if params.since is UNSET else parse_since(params.since, call.store.clock())
    except ValueError as error:
        raise ApiError("bad_request", f"bad parameter since: {error}") from None
    position: int | None
    if params.cursor == "now":
        position = await call.store.read(events.head)
    else:
        position = int(params.cursor) if params.cursor else None
    deadline = time.monotonic() + params.wait
    waiters, filters = call.service.waiters, (types, params.repository or None, since)
    while True:
        page = await call.store.read(events.page, call.factory, position, params.limit, *filters)
        position, left = page.position, deadline - time.monotonic()
        if page.events or left <= 0 or waiters.is_closed:
            return Feed([event_view(event) for event in page.events], FeedPosition(str(position)))
        await waiters.wait(position, call.factory, types, page.repository_id, left)
        # The key may have been revoked meanwhile.
        await call.admit()


def _known(name: str) -> EventType:
    if name.strip() not in EVENT_TYPES:
        raise ApiError("bad_request", f"{name!r} is no event type; /v1/capabilities lists them")
    return EVENT_TYPES[name.strip()]
