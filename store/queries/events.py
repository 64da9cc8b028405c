"""Reading the event feed."""

from collections.abc import Sequence
from functools import cache

import sqlalchemy as sa
from msgspec import Struct

from store import scope
from store.errors import CursorExpired, NotFound
from store.queries import repositories
from store.records import table
from store.sql import Statement, among, as_list, param
from store.tables import ONLY_ROW, Event, Ledger, Link
from store.transaction import Reader
from store.vocabulary import EventType

_events, _links = table(Event), table(Link)
_in_range = (_events.c.id > param("after")) & (_events.c.id <= param("through"))

_news = (
    sa.select(_events.c.type, _events.c.repository_id, _events.c.account_id)
    .where(_in_range)
    .distinct()
    .cte("news")
)
_TOPICS = sa.union(
    sa.select(_news.c.type, _news.c.repository_id, sa.null()),
    *(
        sa.select(_news.c.type, _news.c.repository_id, _links.c.factory).join_from(
            _news, _links, _links.c[target] == _news.c[target]
        )
        for target in ("repository_id", "account_id")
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
        events = db.records(
            Event,
            _page(scope.sees_all(factory), bool(types), named is not None),
            factory=factory,
            after=after,
            through=ledger.last_event,
            types=as_list(types),
            repository=named,
            limit=limit,
        )
    return FeedPage(events, events[-1].id if len(events) == limit else ledger.last_event, named)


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


def latest(db: Reader, factory: str, limit: int, repository_id: int | None = None) -> list[Event]:
    """Newest first."""
    statement = _page(scope.sees_all(factory), False, repository_id is not None, newest=True)
    everything = {"after": 0, "through": head(db)}
    return db.records(
        Event, statement, factory=factory, repository=repository_id, limit=limit, **everything
    )


@cache
def _page(everything: bool, by_type: bool, by_repository: bool, newest: bool = False) -> Statement:
    order = _events.c.id.desc() if newest else _events.c.id.asc()
    matching = sa.select(_events.c.id).where(_in_range).order_by(order).limit(param("limit"))
    if by_type:
        matching = matching.where(among(_events.c.type, param("types")))
    visible = scope.events(everything)
    if by_repository:
        matching = matching.where(_events.c.repository_id == param("repository"))
        visible = [sa.or_(*visible)]
    ids = sa.union_all(*(sa.select(matching.where(each).subquery()) for each in visible))
    return sa.select(_events).where(_events.c.id.in_(ids)).order_by(order).limit(param("limit"))
