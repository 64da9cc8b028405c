"""The order rules for installations and repositories, whose deliveries carry no clock."""

from store.apply.pull_order import API_LAG_SECONDS
from store.db.transaction import Transaction
from store.queries.repositories import is_readable
from store.queue.kinds import WorkKind
from store.queue.work import enqueue
from store.tables.installations import Installation, Repository

type Subject = Installation | Repository


def is_superseded(tx: Transaction, subject: Subject) -> bool:
    """Whether the store has heard something newer than the news being applied."""
    if tx.cause.is_read:
        return subject.revision > tx.cause.start_serial
    if tx.cause.sent_at is None:
        return False
    latest = subject.changed_at
    installation_id = subject.installation_id if isinstance(subject, Repository) else subject.id
    if installation_id and (installation := tx.get(Installation, installation_id)):
        latest = max(latest, installation.checked_at or 0)
    return latest > tx.cause.sent_at


def may_store_read(tx: Transaction, repository: Repository) -> bool:
    """Whether what a read found inside this repository belongs to its stored owner."""
    return is_readable(tx, repository) and repository.owned_since <= tx.cause.start_serial


def heard_at(tx: Transaction) -> float:
    return tx.cause.sent_at or tx.now


def save(tx: Transaction, subject: Subject) -> None:
    if tx.cause.is_read and tx.now < subject.changed_at + API_LAG_SECONDS:
        # This read overturns very fresh news, and may itself be the one that lags.
        reread(tx, subject, delay=API_LAG_SECONDS)
    subject.revision, subject.changed_at = tx.next_serial(), heard_at(tx)
    tx.put(subject)


def reread(tx: Transaction, subject: Subject, delay: float = 0) -> None:
    kind: WorkKind = "repository" if isinstance(subject, Repository) else "installation"
    enqueue(tx, kind, subject, delay=delay)
