"""Facts about reading itself: where to look, what failed, how far the delivery log is applied."""

import sqlalchemy as sa

from store.apply import protection
from store.apply.handlers import handles
from store.db.records import table
from store.db.transaction import Transaction
from store.facts.reads import DeliveriesLost, LogFollowed, LogHeldUp, LookAgain, ReadFailed
from store.queries.pulls import due_for_check
from store.queue import runs
from store.queue.work import INSTALLATION_KINDS, enqueue
from store.tables import ONLY_ROW
from store.tables.installations import Installation, Repository
from store.tables.pulls import Pull
from store.tables.queue import Watermark

_pulls = table(Pull)


@handles(LookAgain)
def look_again(tx: Transaction, fact: LookAgain) -> None:
    subject: Installation | Repository | None
    if fact.kind in INSTALLATION_KINDS:
        subject = tx.get(Installation, fact.subject)
    else:
        subject = tx.get(Repository, fact.subject)
    if subject:
        enqueue(tx, fact.kind, subject)


@handles(ReadFailed)
def failed(tx: Transaction, fact: ReadFailed) -> None:
    """The last good value stays; only the error is new."""
    if fact.kind in INSTALLATION_KINDS:
        installation = tx.one(Installation, fact.subject)
        installation.last_error = fact.error
        tx.put(installation)
    elif fact.kind in ("protection", "bypass", "environments"):
        protection.read_failed(tx, tx.one(Repository, fact.subject), fact.error)
    elif fact.kind == "pulls":
        still_open = _pulls.c.repository_id == fact.subject, _pulls.c.state == "open"
        tx.change_many(Pull, sa.update(_pulls).where(*still_open).values(last_error=fact.error))
    elif fact.kind == "conflicts":
        for pull in due_for_check(tx, [fact.subject], until=tx.now):
            pull.last_error = fact.error
            tx.put(pull)


@handles(LogFollowed)
def log_followed(tx: Transaction, fact: LogFollowed) -> None:
    watermark = _watermark(tx)
    if fact.caught_up or fact.delivered_at > watermark.delivered_at:
        watermark.passes_held_up = 0
    watermark.delivered_at = max(watermark.delivered_at, fact.delivered_at)
    if fact.caught_up:
        watermark.caught_up_at = tx.now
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
        runs.start(tx, job)


def _watermark(tx: Transaction) -> Watermark:
    first = Watermark(id=ONLY_ROW, delivered_at=0, caught_up_at=tx.now)
    return tx.get(Watermark, ONLY_ROW) or first
