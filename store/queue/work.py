"""Enqueueing work. One row for each thing to look at, so a burst of requests costs one read."""

from collections.abc import Sequence

from store.db.transaction import Transaction
from store.queries.repositories import is_readable
from store.queue.kinds import KINDS, WorkKind
from store.tables.installations import App, Installation, Repository
from store.tables.queue import APP as APP
from store.tables.queue import Work

# A run waits for the work that it leads to, but not for a second look much later.
LONGEST_AWAITED_SECONDS = 5

# None stands for the App.
type Subject = Installation | Repository | None


def enqueue(
    tx: Transaction,
    kind: WorkKind,
    subject: Subject,
    priority: int | None = None,
    *,
    delay: float = 0,
) -> None:
    """With no `priority`, it takes that of whatever the transaction is applying."""
    if not is_worth_reading(tx, kind, subject):
        return
    key = (kind, subject.id if subject else APP)
    if delay <= LONGEST_AWAITED_SECONDS:
        tx.enqueued.append(key)
    installation_id = installation_of(subject)
    priority = tx.cause.priority if priority is None else priority
    wanted_at = tx.now + delay
    work = tx.get(Work, key)
    if work is None:
        work = Work(
            kind=kind,
            subject=key[1],
            installation_id=installation_id,
            priority=priority,
            due_at=wanted_at,
            scheduled_at=tx.now,
        )
    elif work.lease:
        # The running read may have begun too early to see this, so it earns another pass.
        work.again_at = min(wanted_at, work.again_at or wanted_at)
    elif (due_at := max(wanted_at, work.cooldown_until)) < work.due_at:
        work.due_at = due_at
    elif work.priority <= priority and work.installation_id == installation_id:
        return
    work.priority, work.installation_id = min(priority, work.priority), installation_id
    tx.put(work)


def enqueue_each(
    tx: Transaction, kind: WorkKind, subjects: Sequence[Subject], priority: int
) -> None:
    tx.preload(Work, ((kind, subject.id) for subject in subjects if subject))
    tx.preload(Installation, map(installation_of, subjects))
    for subject in subjects:
        enqueue(tx, kind, subject, priority)


def load_subjects(tx: Transaction, kind: str, ids: list[int]) -> dict[int, Subject]:
    """Those that are stored."""
    if KINDS[kind].subject is App:
        return dict.fromkeys(ids)
    if KINDS[kind].subject is Installation:
        return {each: found for each in ids if (found := tx.get(Installation, each))}
    tx.preload(Repository, ids)
    return {each: held for each in ids if (held := tx.get(Repository, each))}


def is_worth_reading(tx: Transaction, kind: str, subject: Subject) -> bool:
    needs_access = KINDS[kind].needs_access
    if isinstance(subject, Repository):
        return not needs_access or is_readable(tx, subject)
    if isinstance(subject, Installation):
        return subject.status == "active" if needs_access else subject.status != "deleted"
    return True


def installation_of(subject: Subject) -> int:
    if isinstance(subject, Repository):
        return subject.installation_id or APP
    return subject.id if subject else APP
