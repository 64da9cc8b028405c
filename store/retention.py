"""Forgetting history. Current state and live triggers are never pruned."""

from itertools import takewhile
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlmodel import SQLModel

from store.database import Store
from store.db.reader import Reader
from store.db.records import Row, table
from store.db.sql import Condition, param
from store.db.transaction import Transaction
from store.queries import claims, health, operations
from store.tables import ONLY_ROW
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Event
from store.tables.pulls import Branch, Claim, HeadMove, Pull, Trigger
from store.tables.queue import Pruning, Run
from store.tables.troubles import Failure, Holdup
from store.vocabulary import DAY

# Small enough that a delivery waiting for the write lock hardly notices.
BATCH, RECHECKED_IN_A_BATCH, BUNDLES_IN_A_BATCH = 500, 100, 25
# The longest that any GitHub keeps its delivery log.
LOG_KEPT_SECONDS = 7 * DAY

_branches, _deliveries, _moves = table(Branch), table(Delivery), table(HeadMove)
_pulls, _runs, _triggers = table(Pull), table(Run), table(Trigger)
_cutoff = param("cutoff")


class Expiry(NamedTuple):
    kind: type[SQLModel]
    condition: Condition
    # An indexed order to search in, where the primary key will not do.
    order: tuple[sa.Column[Any], ...] = ()
    # Whether a row can come back into use between the search and its deletion.
    can_revive: bool = False


def _of_same_pull(rows: sa.Table) -> Condition:
    return (rows.c.repository_id == _pulls.c.repository_id) & (rows.c.number == _pulls.c.number)


_is_long_closed = (_pulls.c.state != "open") & (_pulls.c.updated_at < _cutoff)
_branch_is_in_use = sa.exists().where(
    _pulls.c.repository_id == _branches.c.repository_id,
    _pulls.c.state == "open",
    (_pulls.c.base_ref == _branches.c.name) | (_pulls.c.head_ref == _branches.c.name),
)
# In this order, so that no row outlives one that it refers to.
EXPIRIES = (
    Expiry(
        Delivery, _deliveries.c.received_at < param("received_before"), (_deliveries.c.received_at,)
    ),
    Expiry(Run, _runs.c.finished_at < _cutoff, (_runs.c.serial,)),
    Expiry(Trigger, _triggers.c.ended_at < _cutoff, (_triggers.c.serial,)),
    Expiry(
        Claim,
        (table(Claim).c.expires_at < _cutoff) & ~sa.exists().where(claims.IS_ON_TRIGGER),
        can_revive=True,
    ),
    Expiry(HeadMove, sa.exists().where(_of_same_pull(_moves), _is_long_closed)),
    Expiry(Pull, _is_long_closed & ~sa.exists().where(_of_same_pull(_triggers)), can_revive=True),
    # A recent push may be the only sign that a read under way is out of date.
    Expiry(Branch, (_branches.c.pushed_at < _cutoff) & ~_branch_is_in_use, can_revive=True),
    Expiry(Failure, ~health.IS_CURRENT, can_revive=True),
    Expiry(Holdup, table(Holdup).c.until < _cutoff, can_revive=True),
)


async def prune_expired(
    store: Store, kept_for: float, *, longest_step: float, is_clock_steady: bool, follows_log: bool
) -> int:
    """Pruning cannot be undone, so a clock that has leapt ahead must first prove steady."""
    now = await store.write(_trusted_time, longest_step, is_clock_steady)
    received_before = cutoff = now - kept_for
    if follows_log and (watermark := await store.read(operations.watermark)):
        # Forgotten before GitHub's log is read that far, a delivery would be applied again.
        received_before = min(cutoff, max(watermark.caught_up_at, now - LOG_KEPT_SECONDS))
    return await prune(store, cutoff, received_before)


async def prune(store: Store, cutoff: float, received_before: float | None = None) -> int:
    """Delete what ended before `cutoff`. Returns the number of rows."""
    limits = {"cutoff": cutoff, "received_before": received_before or cutoff}
    pruned = 0
    for expiry in EXPIRIES:
        # The search goes on from where it got to, and outside the write lock.
        position: Row = ()
        while found := await store.scan(_find, expiry, limits, position):
            keys = [row[len(expiry.order) :] for row in found]
            position = found[-1][: len(expiry.order)] or keys[-1]
            await store.write(_delete, expiry, limits, keys)
            pruned += len(found)
    fronts = (Bundle, limits["received_before"], BUNDLES_IN_A_BATCH), (Event, cutoff, BATCH)
    for kind, before, most in fronts:
        while count := await store.write(_prune_front, kind, before, most):
            pruned += count
    return pruned


def _trusted_time(tx: Transaction, longest_step: float, is_clock_steady: bool) -> float:
    state = _state(tx)
    if is_clock_steady or state.trusted_time is None or tx.now < state.trusted_time + longest_step:
        state.trusted_time = tx.now
        tx.put(state)
    return state.trusted_time


def _state(tx: Transaction) -> Pruning:
    return tx.get(Pruning, ONLY_ROW) or Pruning(id=ONLY_ROW)


def _find(db: Reader, expiry: Expiry, limits: dict[str, float], position: Row) -> list[Row]:
    key = tuple(table(expiry.kind).primary_key)
    order = expiry.order or key
    statement = sa.select(*expiry.order, *key).where(expiry.condition).order_by(*order)
    if position:
        statement = statement.where(sa.tuple_(*order) >= sa.tuple_(*position))
    return db.rows(statement.limit(RECHECKED_IN_A_BATCH if expiry.can_revive else BATCH), **limits)


def _delete(tx: Transaction, expiry: Expiry, limits: dict[str, float], keys: list[Row]) -> None:
    if expiry.kind in (Delivery, Pull):
        # Old news of these may come again, and must not be taken for new.
        state = _state(tx)
        state.pruned_before = max(limits["cutoff"], min(state.pruned_before, tx.now))
        tx.put(state)
    if not expiry.can_revive:
        tx.delete_keys(expiry.kind, keys)
        return
    rows = table(expiry.kind)
    names = rows.primary_key.columns.keys()
    statement = sa.delete(rows).where(expiry.condition, *(rows.c[n] == param(n) for n in names))
    for key in keys:
        tx.rows(statement, **limits, **dict(zip(names, key, strict=True)))


def _prune_front(tx: Transaction, kind: type[Event | Bundle], cutoff: float, most: int) -> int:
    """Only from the front, so that the feed never has a hole that a cursor could miss."""
    columns = table(kind).c
    oldest = tx.rows(sa.select(columns.id, columns.at).order_by(columns.id).limit(most))
    # A row dated in the future, by a wrong clock, is as old as those that follow it.
    front = list(takewhile(lambda row: row[1] < cutoff or row[1] > tx.now, oldest))
    while front and front[-1][1] >= cutoff:
        front.pop()
    tx.delete_keys(kind, [row[:1] for row in front])
    if front and kind is Event:
        tx.ledger.pruned_through = front[-1][0]
    return len(front)
