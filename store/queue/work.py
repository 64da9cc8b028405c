"""Asking for work. One row for each thing to look at, so a burst of requests costs one read."""

from collections.abc import Sequence
from typing import get_args

from store.db.transaction import Transaction
from store.queries.repositories import is_readable
from store.tables.installations import Installation, Repository
from store.tables.queue import Work
from store.vocabulary import AppWork, InstallationWork, WorkKind

APP = 0
"""The subject, and the installation, of work that concerns the whole App."""

APP_KINDS: tuple[WorkKind, ...] = get_args(AppWork)
INSTALLATION_KINDS: tuple[WorkKind, ...] = get_args(InstallationWork)
# A run waits for the work that it leads to, but not for a second look much later.
LONGEST_AWAITED_SECONDS = 5

Subject = Installation | Repository | None


def enqueue(
    tx: Transaction,
    kind: WorkKind,
    subject: Subject,
    priority: int | None = None,
    *,
    delay: float = 0,
) -> None:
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
    tx: Transaction, kind: WorkKind, subjects: Sequence[Installation | Repository], priority: int
) -> None:
    tx.preload(Work, ((kind, subject.id) for subject in subjects))
    for subject in subjects:
        enqueue(tx, kind, subject, priority)


def is_worth_reading(tx: Transaction, kind: WorkKind, subject: Subject) -> bool:
    if isinstance(subject, Repository):
        return kind == "repository" or is_readable(tx, subject)
    if isinstance(subject, Installation):
        return subject.status != "deleted" if kind == "installation" else subject.status == "active"
    return True


def installation_of(subject: Subject) -> int:
    if isinstance(subject, Repository):
        return subject.installation_id or APP
    return subject.id if subject else APP
