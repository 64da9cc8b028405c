"""Mending the times that were stored while a clock was ahead. They count as now."""

import sqlalchemy as sa

from store.apply import apply
from store.database import Store
from store.db.records import Row, table
from store.db.sql import param
from store.db.transaction import Cause, Transaction
from store.facts.reads import DeliveriesLost
from store.queries import operations
from store.queries.health import CLOCK_SKEW_SECONDS
from store.tables.queue import Work

ROWS_IN_A_TRANSACTION = 500

_work = table(Work)
_FROM_THE_FUTURE = (
    sa.select(*_work.primary_key)
    .where(_work.c.scheduled_at - CLOCK_SKEW_SECONDS > param("now"))
    .limit(ROWS_IN_A_TRANSACTION)
)


async def mend(store: Store) -> None:
    while keys := await store.scan(lambda db: db.rows(_FROM_THE_FUTURE, now=db.now)):
        await store.write(_make_due, keys)
    watermark = await store.read(operations.watermark)
    if watermark and (watermark.gap_found_at or 0) > store.clock() + CLOCK_SKEW_SECONDS:
        await store.write(apply, Cause(), [DeliveriesLost()])


def _make_due(tx: Transaction, keys: list[Row]) -> None:
    """A lease among them may be taken over. Its holder then stores nothing, as after any expiry."""
    tx.preload(Work, keys)
    for work in filter(None, (tx.get(Work, key) for key in keys)):
        work.due_at = work.scheduled_at = work.cooldown_until = tx.now
        work.again_at = work.again_at and tx.now
        tx.put(work)
