"""Reading the event feed."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, get_args

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import (
    Condition,
    Select,
    Statement,
    among,
    as_list,
    param,
    unindexed_on_postgres,
    using_index,
)
from store.errors import CursorExpired, NotFound
from store.queries import repositories
from store.tables import ONLY_ROW
from store.tables.feed import Event, Ledger
from store.tables.tenants import Link
from store.tenants.scope import EVERYTHING, IS_OWN_LINK, OTHER_EVENTS, Scope, covers, scope_of
from store.vocabulary import EventType

STRAIGHT_THROUGH = 2000

_events, _links = table(Event), table(Link)
_in_range = (_events.c.id > param("after")) & (_events.c.id <= param("through"))
_in_repository = _events.c.repository_id == param("repository")
_of_types = among(_events.c.type, param("types"))
_TYPES_PRESENT = sa.union_all(
    *(
        sa.select(sa.literal(kind)).where(sa.exists().where(_events.c.type == kind, _in_range))
        for kind in get_args(EventType)
    )
)

_NEXT_TIME = (
    sa.select(_events.c.at).where(_events.c.id > param("after")).order_by(_events.c.id).limit(1)
)

_news = (
    sa.select(_events.c.type, _events.c.repository_id, _events.c.account_id)
    .where(_in_range)
    .distinct()
    .cte("news")
)
_TOPICS = sa.union(
    sa.select(_news.c.type, _news.c.repository_id, sa.null()),
    *(
        sa.select(_news.c.type, _news.c.repository_id, _links.c.factory).where(way)
        for way in covers(_news.c.account_id, _news.c.repository_id)
    ),
)


class _Order(NamedTuple):
    newest: bool
    with_initial: bool


_FEED_ORDER = _Order(False, True)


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
        elif not can_continue(ledger, after):
            raise CursorExpired(
                "the feed cannot continue from this cursor: "
                "take ?cursor=now, list the triggers, then follow"
            )
        try:
            named = repositories.find(db, factory, repository).id if repository else None
        except NotFound:
            return FeedPage([], ledger.last_event, None)
        if since:
            after = _last_before(db, since, after, ledger.last_event)
        events = _find(db, factory, after, ledger.last_event, limit, types, named)
    position = events[-1].id if len(events) == limit else ledger.last_event
    return FeedPage([event for event in events if event.at >= since], position, named)


def can_continue(ledger: Ledger, position: int) -> bool:
    is_kept = ledger.pruned_through <= position <= ledger.last_event
    return is_kept and not any(kept < position < resumed for kept, resumed in ledger.skipped)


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
    return _find(db, factory, 0, last, limit, types, repository_id, _Order(True, with_initial))


def _last_before(db: Reader, moment: float, after: int, last: int) -> int:
    """Events are in order of time, so a binary search spares each delivery an index."""

    def is_reached(position: int) -> bool:
        return all(at >= moment for at in db.column(_NEXT_TIME, after=position))

    return after + bisect_left(range(after, last), True, key=is_reached)


def _find(
    db: Reader,
    factory: str,
    after: int,
    last: int,
    limit: int,
    types: Sequence[EventType],
    repository_id: int | None,
    order: _Order = _FEED_ORDER,
) -> list[Event]:
    """Reading straight through is quickest, unless the events wanted are few and far between."""
    scope, by_repository = scope_of(factory), repository_id is not None
    given = {"factory": factory, "repository": repository_id, "limit": limit}
    reach = last if scope is EVERYTHING and not by_repository and not types else STRAIGHT_THROUGH
    start = max(after, last - reach) if order.newest else after
    straight = _straight(scope, by_repository, bool(types), order)
    events = db.records(
        Event,
        straight,
        **given,
        types=as_list(types),
        after=start,
        through=min(last, start + reach),
    )
    if len(events) == limit or last - after <= reach:
        return events
    present = db.column(_TYPES_PRESENT, after=after, through=last)
    wanted = [kind for kind in present if kind in types or not types]
    if not wanted:
        return []
    by_index = _by_index(scope, by_repository, order)
    return db.records(Event, by_index, **given, types=as_list(wanted), after=after, through=last)


@cache
def _straight(scope: Scope, by_repository: bool, by_type: bool, order: _Order) -> Statement:
    statement = sa.select(_events).with_hint(_events, "NOT INDEXED", "sqlite").where(_in_range)
    if not order.with_initial:
        statement = statement.where(sa.not_(_events.c.initial))
    if by_type:
        statement = statement.where(_of_types)
    if by_repository:
        statement = statement.where(_in_repository)
    return _first(statement.where(scope.one_event), _events.c.id, order.newest)


@cache
def _by_index(scope: Scope, by_repository: bool, order: _Order) -> Statement:
    """Each index holds a run in feed order for every type and owner, and only its start is read."""
    to_account, to_repository = covers(_events.c.account_id, _events.c.repository_id)
    ways: list[tuple[str, Condition]]
    if by_repository:
        ways = [("events_by_repository", _in_repository & scope.one_event)]
    elif scope is EVERYTHING:
        ways = [("events_by_type", scope.one_event)]
    else:
        ways = [
            ("events_by_account", IS_OWN_LINK & to_account),
            ("events_by_repository", IS_OWN_LINK & to_repository),
            ("events_by_repository", OTHER_EVENTS),
        ]
    ids = sa.select(_events.c.id).where(_in_range, _of_types)
    if not order.with_initial:
        ids = ids.where(sa.not_(_events.c.initial))
    newest, by_id = order.newest, unindexed_on_postgres(_events.c.id)
    found = (_first(using_index(ids.where(way), _events, by), by_id, newest) for by, way in ways)
    all_found = sa.union_all(*(sa.select(each.subquery()) for each in found))
    return _first(sa.select(_events).where(_events.c.id.in_(all_found)), by_id, newest)


def _first(statement: Select, order: sa.ColumnElement[int], newest: bool) -> Select:
    return statement.order_by(order.desc() if newest else order).limit(param("limit"))
