"""Reading the event feed."""

from bisect import bisect_left
from collections.abc import Sequence

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import param
from store.errors import CursorExpired, NotFound
from store.queries import repositories
from store.queries.event_search import IN_RANGE, search
from store.tables import ONLY_ROW
from store.tables.feed import Event, Ledger
from store.tables.tenants import Link
from store.tenants.scope import covers
from store.vocabulary import EventType

SHOWN_PRECISION_SECONDS = 1e-6

_events, _links = table(Event), table(Link)
_NEXT_TIME = (
    sa.select(_events.c.at).where(_events.c.id > param("after")).order_by(_events.c.id).limit(1)
)
_ANY_IN_RANGE = sa.select(_events.c.id).where(IN_RANGE).limit(1)

_news = (
    sa.select(_events.c.type, _events.c.repository_id, _events.c.account_id)
    .where(IN_RANGE)
    .distinct()
    .cte("news")
)
_TOPICS = sa.union(
    sa.select(_news.c.type, _news.c.repository_id, sa.null()),
    *(
        sa.select(_news.c.type, _news.c.repository_id, _links.c.factory).where(match.on_link())
        for match in covers(_news.c.account_id, _news.c.repository_id)
    ),
)


class FeedPage(Struct):
    events: list[Event]
    position: int
    # The repository that the filter names, where it is known.
    repository_id: int | None


def head(db: Reader) -> int:
    return db.one(Ledger, ONLY_ROW).last_event


def page(
    db: Reader,
    factory: str,
    after: int | None,
    limit: int,
    types: Sequence[EventType] = (),
    repository: str | None = None,
    since: float = 0,
) -> FeedPage:
    """The events after a position (None: the oldest kept), and the position to go on from."""
    with db.snapshot():
        ledger = db.one(Ledger, ONLY_ROW)
        if after is None:
            after = ledger.pruned_through
        elif not _can_continue(db, ledger, after):
            raise CursorExpired(
                "the feed cannot continue from this cursor: "
                "take ?cursor=now, list the triggers, then follow"
            )
        try:
            named = repositories.find(db, factory, repository).id if repository else None
        except NotFound:
            return FeedPage([], ledger.last_event, None)
        if since:
            # An event's time is shown rounded, and asking since that time must find the event.
            since -= SHOWN_PRECISION_SECONDS
            after = _last_before(db, since, after, ledger.last_event)
        events = search(db, factory, after, ledger.last_event, limit, types, named)
    position = events[-1].id if len(events) == limit else ledger.last_event
    return FeedPage([event for event in events if event.at >= since], position, named)


def _can_continue(db: Reader, ledger: Ledger, position: int) -> bool:
    """Whether the position is at, or just before, an event of this history."""
    if not ledger.pruned_through <= position <= ledger.last_event:
        return False
    known = ledger.last_event, ledger.pruned_through, *(resumed for _, resumed in ledger.skipped)
    around = {"after": position - 1, "through": position + 1}
    return position in known or bool(db.rows(_ANY_IN_RANGE, **around))


def topics(db: Reader, after: int) -> tuple[int, list[tuple[str, int | None, str | None]]]:
    """The feed's head, and each (type, repository, linked factory) with news since `after`.

    Only a hint of whom to wake: what a reader then gets is decided by `page`.
    """
    through = head(db)
    rows = db.rows(_TOPICS, after=after, through=through) if through > after else []
    return through, [(kind, repository_id, factory) for kind, repository_id, factory in rows]


def latest(
    db: Reader,
    factory: str,
    limit: int,
    repository_id: int | None = None,
    *,
    types: Sequence[EventType] = (),
    before: int | None = None,
    with_initial: bool = False,
) -> list[Event]:
    """A history: newest first, from below the id `before`."""
    last = head(db) if before is None else before - 1
    how = {"newest_first": True, "with_initial": with_initial}
    return search(db, factory, 0, last, limit, types, repository_id, **how)


def _last_before(db: Reader, moment: float, after: int, last: int) -> int:
    """Events are in order of time, so a binary search spares each delivery an index."""

    def is_reached(position: int) -> bool:
        return all(at >= moment for at in db.column(_NEXT_TIME, after=position))

    return after + bisect_left(range(after, last), True, key=is_reached)
