"""Facts about reading itself: where to look, what failed, how far the delivery log is applied."""

import sqlalchemy as sa

from store import facts, runs
from store.apply import protection
from store.queries.pulls import due_for_check
from store.records import table
from store.tables import ONLY_ROW, Installation, Pull, Repository, Watermark
from store.transaction import Transaction
from store.work import INSTALLATION_KINDS, ask

_pulls = table(Pull)


def look_again(tx: Transaction, fact: facts.LookAgain) -> None:
    subject: Installation | Repository | None
    if fact.kind in INSTALLATION_KINDS:
        subject = tx.get(Installation, fact.subject)
    else:
        subject = tx.get(Repository, fact.subject)
    if subject:
        ask(tx, fact.kind, subject)


def failed(tx: Transaction, fact: facts.ReadFailed) -> None:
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


def log_followed(tx: Transaction, fact: facts.LogFollowed) -> None:
    watermark = _watermark(tx)
    if fact.caught_up or fact.delivered_at > watermark.delivered_at:
        watermark.passes_held_up = 0
    watermark.delivered_at = max(watermark.delivered_at, fact.delivered_at)
    if fact.caught_up:
        watermark.caught_up_at = tx.now
    tx.put(watermark)


def log_held_up(tx: Transaction, _: facts.LogHeldUp) -> None:
    if watermark := tx.get(Watermark, ONLY_ROW):
        watermark.passes_held_up += 1
        tx.put(watermark)


def deliveries_lost(tx: Transaction, _: facts.DeliveriesLost) -> None:
    watermark = _watermark(tx)
    watermark.gap_found_at = tx.now
    tx.put(watermark)
    for job in ("installations", "protection", "pulls"):
        runs.start(tx, job)


def _watermark(tx: Transaction) -> Watermark:
    first = Watermark(id=ONLY_ROW, delivered_at=0, caught_up_at=tx.now)
    return tx.get(Watermark, ONLY_ROW) or first
