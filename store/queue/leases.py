"""Taking work under an expiring lease, and handing in what was read."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import sqlalchemy as sa
from msgspec import Struct

from store.apply import apply, preload
from store.backoff import backoff
from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among, as_list, param
from store.db.transaction import Cause, Transaction
from store.facts import Fact
from store.facts.reads import ReadFailed
from store.queries.quotas import quotas_of
from store.queue import runs
from store.queue.work import (
    APP_KINDS,
    INSTALLATION_KINDS,
    Subject,
    installation_of,
    is_worth_reading,
)
from store.tables.installations import Installation, Repository
from store.tables.queue import Work
from store.tables.quotas import Quota
from store.vocabulary import Priority, WorkKind

LEASE_SECONDS = 15
LONGEST_COOLDOWN_SECONDS = 4

# An installation and a priority. Each such line has its own share of the workers.
Line = tuple[int, int]

_work = table(Work)
_PRIORITIES = range(Priority.CONFLICTS, Priority.DAILY + 1)
_line_number = _work.c.installation_id * len(_PRIORITIES) + _work.c.priority
_NEXT = (
    sa.select(_work)
    .where(_work.c.priority == param("priority"), _work.c.due_at <= param("until"))
    .where(sa.not_(among(_line_number, param("full"))))
    .order_by(_work.c.due_at)
    .limit(1)
)
_BATCH = (
    sa.select(_work)
    .where(_work.c.priority == param("priority"), _work.c.due_at <= param("now"))
    .where(_work.c.kind == param("kind"), _work.c.installation_id == param("installation"))
    .order_by(_work.c.due_at)
    .limit(param("limit"))
)


class Lease(Struct):
    token: str
    kind: WorkKind
    priority: int
    # The ledger's serial at the taking: any later change outranks what is read under this lease.
    start_serial: int
    installation_id: int
    installation: Installation | None
    subjects: dict[int, Subject]
    quotas: list[Quota]

    @property
    def cause(self) -> Cause:
        return Cause(start_serial=self.start_serial, priority=self.priority)

    @property
    def repositories(self) -> list[Repository]:
        return [each for each in self.subjects.values() if isinstance(each, Repository)]


class Done(Struct):
    # The least pause before the next pass. It doubles for as long as passes keep asking for one.
    cooldown: float = 0


class Failed(Struct):
    error: str
    retry: bool


class Deferred(Struct):
    until: float


Outcome = Done | Failed | Deferred


class LeaseLost(Exception):
    """Another worker has taken over, so what was read under the lease may be out of date."""


def next_due(
    db: Reader, until: float, full: Collection[Line] = (), least: int = Priority.DAILY
) -> Work | None:
    """The most pressing work that is due, outside the full lines and down to priority `least`."""
    numbers = as_list(installation * len(_PRIORITIES) + priority for installation, priority in full)
    for priority in range(Priority.CONFLICTS, least + 1):
        if work := db.first(Work, _NEXT, priority=priority, until=until, full=numbers):
            return work
    return None


def acquire(tx: Transaction, like: Work, limit: int) -> Lease | None:
    """Lease up to `limit` due rows of the same kind, installation and priority as `like`."""
    line = {"kind": like.kind, "installation": like.installation_id, "priority": like.priority}
    batch = tx.records(Work, _BATCH, **line, now=tx.now, limit=limit)
    lease = Lease(
        token=uuid.uuid4().hex,
        kind=like.kind,
        priority=like.priority,
        start_serial=tx.next_serial(),
        installation_id=like.installation_id,
        installation=tx.get(Installation, like.installation_id),
        subjects={},
        quotas=quotas_of(tx, like.installation_id),
    )
    subjects = _subjects(tx, like.kind, [work.subject for work in batch])
    waiting = runs.Waiting(tx, like.kind, list(subjects), lease.start_serial)
    for work in batch:
        subject = subjects[work.subject]
        if not is_worth_reading(tx, work.kind, subject):
            tx.delete(work)
            waiting.finish(work.subject, subject)
        elif installation_of(subject) != work.installation_id:
            work.installation_id = installation_of(subject)
            tx.put(work)
        else:
            work.lease, work.due_at, work.again_at = lease.token, tx.now + LEASE_SECONDS, None
            tx.put(work)
            lease.subjects[work.subject] = subject
            waiting.begin(work.subject)
    return lease if lease.subjects else None


def renew(tx: Transaction, lease: Lease) -> None:
    for work in _still_held(tx, lease):
        work.due_at = tx.now + LEASE_SECONDS
        tx.put(work)


def checkpoint(tx: Transaction, lease: Lease, subject: int, facts: Sequence[Fact]) -> None:
    """Store one page of a long read, so that no transaction grows with the installation."""
    renew(tx, lease)
    preload(tx, facts)
    _apply(tx, lease, runs.Waiting(tx, lease.kind, [subject], lease.start_serial), subject, facts)


def finish(
    tx: Transaction,
    lease: Lease,
    found: Mapping[int, Sequence[Fact]],
    outcomes: Mapping[int, Outcome],
    quotas: Sequence[Quota],
) -> None:
    held = _still_held(tx, lease)
    waiting = runs.Waiting(tx, lease.kind, list(lease.subjects), lease.start_serial)
    tx.preload(Repository, (repository.id for repository in lease.repositories))
    preload(tx, chain.from_iterable(found.values()))
    for work in held:
        outcome, subject = outcomes[work.subject], lease.subjects[work.subject]
        _apply(tx, lease, waiting, work.subject, found[work.subject])
        if isinstance(outcome, Deferred):
            waiting.defer(work.subject, outcome.until, is_optional=lease.priority == Priority.DAILY)
        elif isinstance(outcome, Failed):
            apply(tx, lease.cause, [ReadFailed(work.kind, work.subject, outcome.error)])
            waiting.finish(work.subject, subject, outcome.error)
        else:
            waiting.finish(work.subject, subject)
        _release(tx, work, outcome)
    for quota in quotas:
        tx.put(quota)


def _apply(
    tx: Transaction, lease: Lease, waiting: runs.Waiting, subject: int, facts: Sequence[Fact]
) -> None:
    tx.enqueued = []
    apply(tx, lease.cause, facts)
    waiting.follow_up(subject, tx.enqueued)


def _release(tx: Transaction, work: Work, outcome: Outcome) -> None:
    wanted = [work.again_at] if work.again_at else []
    if isinstance(outcome, Deferred):
        wanted.append(outcome.until)
    elif isinstance(outcome, Failed):
        if outcome.retry:
            wanted.append(tx.now + backoff(work.failures + 1, longest=300))
        work.failures, work.last_error = work.failures + 1, outcome.error
    else:
        work.cooldown_until = tx.now + min(
            LONGEST_COOLDOWN_SECONDS, outcome.cooldown * 2**work.streak
        )
        work.streak = min(work.streak + 1, 10) if outcome.cooldown else 0
        work.failures, work.last_error = 0, None
    if wanted:
        work.lease, work.again_at, work.due_at = None, None, max(min(wanted), work.cooldown_until)
        tx.put(work)
    else:
        tx.delete(work)


def _still_held(tx: Transaction, lease: Lease) -> list[Work]:
    keys = [(lease.kind, subject) for subject in lease.subjects]
    tx.preload(Work, keys)
    held = [work for key in keys if (work := tx.get(Work, key)) and work.lease == lease.token]
    if len(held) < len(keys):
        raise LeaseLost
    return held


def _subjects(tx: Transaction, kind: WorkKind, ids: list[int]) -> dict[int, Subject]:
    if kind in APP_KINDS:
        return dict.fromkeys(ids)
    if kind in INSTALLATION_KINDS:
        return {each: tx.one(Installation, each) for each in ids}
    tx.preload(Repository, ids)
    return {each: tx.one(Repository, each) for each in ids}
