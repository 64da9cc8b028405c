"""Facts about reading itself: where to look, and how far the delivery log is applied."""

from store.apply.handlers import handles
from store.db.transaction import Transaction
from store.facts.reads import DeliveriesLost, LogCaughtUp, LogFollowed, LogHeldUp, LookAgain
from store.queue import sweeps
from store.queue.work import enqueue, load_subjects
from store.tables import ONLY_ROW
from store.tables.queue import Watermark


@handles(LookAgain)
def look_again(tx: Transaction, fact: LookAgain) -> None:
    for subject in load_subjects(tx, fact.kind, [fact.subject]).values():
        enqueue(tx, fact.kind, subject)


@handles(LogFollowed)
def log_followed(tx: Transaction, fact: LogFollowed) -> None:
    watermark = _watermark(tx, fact.delivered_at)
    if fact.delivered_at > watermark.delivered_at:
        watermark.delivered_at, watermark.passes_held_up = fact.delivered_at, 0
    tx.put(watermark)


@handles(LogCaughtUp)
def log_caught_up(tx: Transaction, fact: LogCaughtUp) -> None:
    watermark = _watermark(tx)
    # It may move back: one attempt dated in the future must not hide all that follow it.
    watermark.delivered_at = fact.delivered_at or watermark.delivered_at
    watermark.complete_before = fact.complete_before
    watermark.caught_up_at, watermark.passes_held_up = tx.now, 0
    tx.put(watermark)


@handles(LogHeldUp)
def log_held_up(tx: Transaction, _: LogHeldUp) -> None:
    if watermark := tx.get(Watermark, ONLY_ROW):
        watermark.passes_held_up += 1
        tx.put(watermark)


@handles(DeliveriesLost)
def deliveries_lost(tx: Transaction, _: DeliveriesLost) -> None:
    watermark = _watermark(tx)
    watermark.gap_found_at = tx.now
    tx.put(watermark)
    for job in ("installations", "protection", "pulls"):
        sweeps.start_or_top_up(tx, job)


def _watermark(tx: Transaction, start: float = 0) -> Watermark:
    first = Watermark(id=ONLY_ROW, delivered_at=start, caught_up_at=tx.now, complete_before=start)
    return tx.get(Watermark, ONLY_ROW) or first
