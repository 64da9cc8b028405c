"""Forgetting history. Current state and live triggers are never pruned."""

from itertools import takewhile
from typing import Any

import sqlalchemy as sa
from sqlmodel import SQLModel

from store.database import Store
from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Condition
from store.db.transaction import Transaction
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Event
from store.tables.pulls import HeadMove, Pull, Trigger
from store.tables.queue import Run

# Small enough that a delivery waiting for the write lock hardly notices.
BATCH, BUNDLES_IN_A_BATCH = 500, 25

_deliveries, _moves = table(Delivery), table(HeadMove)
_pulls, _runs, _triggers = table(Pull), table(Run), table(Trigger)


async def prune(store: Store, cutoff: float) -> int:
    """Delete what ended before `cutoff`. Returns the number of rows."""
    pull_is_long_closed = sa.exists().where(
        _pulls.c.repository_id == _moves.c.repository_id,
        _pulls.c.number == _moves.c.number,
        _pulls.c.state != "open",
        _pulls.c.updated_at < cutoff,
    )
    expired: dict[type[SQLModel], tuple[Condition, list[sa.Column[Any]]]] = {
        Delivery: (_deliveries.c.received_at < cutoff, [_deliveries.c.received_at]),
        Run: (_runs.c.finished_at < cutoff, [_runs.c.serial]),
        Trigger: (_triggers.c.ended_at < cutoff, [_triggers.c.serial]),
        HeadMove: ((_moves.c.at < cutoff) & pull_is_long_closed, [_moves.c.id]),
    }
    pruned = 0
    for kind, (condition, order) in expired.items():
        # The search goes on from where it got to, and outside the write lock.
        position: list[Any] = []
        while found := await store.scan(_find, kind, condition, order, position):
            position = list(found[-1][: len(order)])
            keys = [row[len(order) :] for row in found]
            await store.write(Transaction.delete_keys, kind, keys)
            pruned += len(found)
    for prune_some in (_prune_bundles, _prune_events):
        while count := await store.write(prune_some, cutoff):
            pruned += count
    return pruned


def _find(
    db: Reader,
    kind: type[SQLModel],
    condition: Condition,
    order: list[sa.Column[Any]],
    position: list[Any],
) -> list[Any]:
    statement = sa.select(*order, *table(kind).primary_key).where(condition)
    if position:
        statement = statement.where(sa.tuple_(*order) >= sa.tuple_(*position))
    return db.rows(statement.order_by(*order).limit(BATCH))


def _prune_events(tx: Transaction, cutoff: float) -> int:
    """Only from the front, so that the feed never has a hole that a cursor could miss."""
    if expired := _prune_front(tx, Event, cutoff, BATCH):
        tx.ledger.pruned_through = expired[-1]
    return len(expired)


def _prune_bundles(tx: Transaction, cutoff: float) -> int:
    return len(_prune_front(tx, Bundle, cutoff, BUNDLES_IN_A_BATCH))


def _prune_front(
    tx: Transaction, kind: type[Event | Bundle], cutoff: float, most: int
) -> list[int]:
    columns = table(kind).c
    oldest = tx.rows(sa.select(columns.id, columns.at).order_by(columns.id).limit(most))
    expired = [row[0] for row in takewhile(lambda row: row[1] < cutoff, oldest)]
    tx.delete_keys(kind, [(each,) for each in expired])
    return expired
