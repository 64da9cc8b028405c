"""Recording failures and holdups, and their end."""

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import param
from store.db.transaction import Transaction
from store.queries.health import IS_CURRENT
from store.queue.kinds import KINDS
from store.tables.installations import Repository
from store.tables.queue import Work
from store.tables.troubles import Failure, FailureCause, Holdup, HoldupCause
from store.vocabulary import JobName

# Holdups that follow each other this closely count as one.
SAME_HOLDUP_SECONDS = 60

_failures = table(Failure)
_ANY = sa.select(_failures.c.kind).where(_failures.c.job == param("job"), IS_CURRENT).limit(1)
_ANY_WIDESPREAD = _ANY.where(_failures.c.cause != "unreadable")


def note_failure(tx: Transaction, work: Work, cause: FailureCause, error: str) -> None:
    kind, earlier = KINDS[work.kind], tx.get(Failure, (work.kind, work.subject))
    if kind.subject is not Repository:
        cause = "refused" if cause == "unreadable" else cause
    elif cause == "outage" and earlier and earlier.cause == "unreadable":
        # It is retried alone, so there is no longer any other read to compare it with.
        cause = "unreadable"
    failure = Failure(
        kind=work.kind,
        subject=work.subject,
        job=kind.run,
        installation_id=work.installation_id,
        repository_id=work.subject if kind.subject is Repository else None,
        cause=cause,
        error=error,
        since=min(earlier.since, tx.now) if earlier else tx.now,
        failed_at=tx.now,
    )
    tx.put(failure)


def has_failure(tx: Transaction, job: JobName) -> bool:
    return bool(tx.rows(_ANY, job=job))


def has_widespread_failure(tx: Transaction, job: JobName) -> bool:
    return bool(tx.rows(_ANY_WIDESPREAD, job=job))


def note_holdup(
    tx: Transaction,
    installation_id: int,
    cause: HoldupCause,
    until: float,
    since: float | None = None,
) -> None:
    holdup = tx.get(Holdup, (installation_id, cause))
    if holdup and holdup.since <= tx.now < holdup.until + SAME_HOLDUP_SECONDS:
        since, until = holdup.since, max(until, holdup.until)
    tx.put(Holdup(installation_id=installation_id, cause=cause, since=since or tx.now, until=until))


def clear_holdup(tx: Transaction, installation_id: int, cause: HoldupCause) -> None:
    if holdup := tx.get(Holdup, (installation_id, cause)):
        tx.delete(holdup)
