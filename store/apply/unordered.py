"""The order rules for installations and repositories, whose deliveries carry no clock."""

from store.order import API_LAG_SECONDS
from store.tables import Installation, Repository
from store.transaction import Transaction
from store.vocabulary import WorkKind
from store.work import ask

Subject = Installation | Repository


def is_outranked(tx: Transaction, subject: Subject) -> bool:
    """Whether the store has heard something newer than the news being applied."""
    if tx.cause.ticket is not None:
        return subject.revision > tx.cause.ticket
    if tx.cause.sent_at is None:
        return False
    latest = subject.changed_at
    installation_id = subject.installation_id if isinstance(subject, Repository) else subject.id
    if installation_id and (installation := tx.get(Installation, installation_id)):
        latest = max(latest, installation.checked_at or 0)
    return latest > tx.cause.sent_at


def heard_at(tx: Transaction) -> float:
    return tx.cause.sent_at or tx.now


def save(tx: Transaction, subject: Subject) -> None:
    if tx.cause.ticket is not None and tx.now < subject.changed_at + API_LAG_SECONDS:
        # This read overturns very fresh news, and may itself be the one that lags.
        confirm(tx, subject, delay=API_LAG_SECONDS)
    subject.revision, subject.changed_at = tx.next_serial(), heard_at(tx)
    tx.put(subject)


def confirm(tx: Transaction, subject: Subject, delay: float = 0) -> None:
    kind: WorkKind = "repository" if isinstance(subject, Repository) else "installation"
    ask(tx, kind, subject, delay=delay)
