"""Finding a page of events without reading those in between.

The indexes hold a run of ids in feed order for each type, and within each repository and account.
Only the start of a run is ever read.
"""

from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any, NamedTuple, get_args

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import (
    Statement,
    among,
    as_list,
    param,
    unindexed_on_postgres,
    using_index,
)
from store.tables.feed import Event
from store.tenants.scope import IS_OWN_LINK, OTHER_EVENTS, Scope, covers, scope_of, sees_all
from store.vocabulary import EventType

# A tenant's page is first sought among this many of everyone's events.
NEARBY = 1000

_events = table(Event)
IN_RANGE = (_events.c.id > param("after")) & (_events.c.id <= param("through"))
# Written into the statement, so that PostgreSQL plans for how common each type is.
_IS_TYPE = {kind: _events.c.type == sa.literal_column(f"'{kind}'") for kind in get_args(EventType)}
_TYPES_PRESENT = sa.union_all(
    *(
        sa.select(sa.literal(kind)).where(sa.exists().where(is_type, IN_RANGE))
        for kind, is_type in _IS_TYPE.items()
    )
)


class _Shape(NamedTuple):
    by_repository: bool
    newest_first: bool
    with_initial: bool


def search(
    db: Reader,
    factory: str,
    after: int,
    through: int,
    limit: int,
    types: Collection[EventType],
    repository_id: int | None,
    *,
    newest_first: bool = False,
    with_initial: bool = True,
) -> list[Event]:
    """A factory with a fair share of the events finds its page nearby. Any other has few links or
    quiet ones, and it is quicker to start from those."""
    shape = _Shape(repository_id is not None, newest_first, with_initial)
    given = {"factory": factory, "repository": repository_id, "after": after, "through": through}
    reach = limit if sees_all(factory) or repository_id else max(limit, NEARBY)
    if repository_id and not types and not (types := db.column(_TYPES_PRESENT, **given)):
        return []
    nearby = db.column(_nearby(shape, frozenset(types)), **given, limit=reach)
    visible = _visible(scope_of(factory), newest_first)
    events = db.records(Event, visible, factory=factory, ids=as_list(nearby), limit=limit)
    if len(events) == limit or len(nearby) < reach:
        return events

    wanted = as_list(types or db.column(_TYPES_PRESENT, **given))
    span = through - nearby[-1] + 1 if newest_first else nearby[-1] - after
    while len(events) < limit and span < through - after:
        # PostgreSQL reads all that is in range, so the range is what should hold two pages.
        span = min(span * 2 * limit // (len(events) + 1), through - after)
        given |= {"after": through - span} if newest_first else {"through": after + span}
        events = db.records(Event, _from_links(shape), **given, types=wanted, limit=limit)
    return events


@lru_cache
def _nearby(shape: _Shape, types: frozenset[EventType]) -> Statement:
    """The first ids that pass the filters, whoever's they are."""
    ids = _ids(shape)
    if not types:
        return _first(ids, _events.c.id, shape.newest_first)
    ids = using_index(
        ids, _events, "events_by_repository" if shape.by_repository else "events_by_type"
    )
    runs = (
        _first(ids.where(_IS_TYPE[kind]), _events.c.id, shape.newest_first)
        for kind in sorted(types)
    )
    merged = sa.union_all(*(sa.select(run.subquery()) for run in runs)).subquery()
    return _first(sa.select(merged), merged.c.id, shape.newest_first)


@cache
def _visible(scope: Scope, newest_first: bool) -> Statement:
    statement = sa.select(_events).where(among(_events.c.id, param("ids")), scope.one_event)
    return _first(statement, _events.c.id, newest_first)


@cache
def _from_links(shape: _Shape) -> Statement:
    to_account, to_repository = covers(_events.c.account_id, _events.c.repository_id)
    ways = [
        ("events_by_account", IS_OWN_LINK & to_account.on_link()),
        ("events_by_repository", IS_OWN_LINK & to_repository.on_link()),
        ("events_by_repository", OTHER_EVENTS),
    ]
    ids = _ids(shape).where(among(_events.c.type, param("types")))
    order = unindexed_on_postgres(_events.c.id)
    # Grouped, because two of a factory's links may lead to one event.
    found = (
        _first(
            using_index(ids.where(way), _events, index).group_by(_events.c.id),
            order,
            shape.newest_first,
        )
        for index, way in ways
    )
    all_found = sa.union_all(*(sa.select(each.subquery()) for each in found))
    return _first(sa.select(_events).where(_events.c.id.in_(all_found)), order, shape.newest_first)


def _ids(shape: _Shape) -> sa.Select[tuple[int]]:
    ids = sa.select(_events.c.id).where(IN_RANGE)
    if shape.by_repository:
        ids = ids.where(_events.c.repository_id == param("repository"))
    return ids if shape.with_initial else ids.where(sa.not_(_events.c.initial))


def _first[S: sa.Select[Any]](statement: S, order: sa.ColumnElement[int], newest_first: bool) -> S:
    return statement.order_by(order.desc() if newest_first else order).limit(param("limit"))
