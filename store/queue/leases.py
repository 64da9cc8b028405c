"""Leasing a batch of work for a time, and finishing it with what was read."""

import uuid
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from store.apply import apply, preload
from store.backoff import backoff
from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among, as_list, param, using_index
from store.db.transaction import Cause, Transaction
from store.facts import Fact
from store.queue import runs, sweeps, troubles
from store.queue.kinds import KINDS
from store.queue.work import Subject, installation_of, is_worth_reading, load_subjects
from store.tables.installations import Installation, Repository
from store.tables.queue import IS_SWEEP, Work
from store.tables.troubles import Failure, FailureCause
from store.vocabulary import Priority

LEASE_SECONDS = 15
LONGEST_COOLDOWN_SECONDS = 4
LONGEST_RETRY_SECONDS = 300

_work = table(Work)
_is_due = _work.c.priority == param("priority"), _work.c.due_at <= param("until")
_NEXT = (
    using_index(sa.select(_work.c.kind, _work.c.installation_id), _work, "work_by_turn")
    .where(*_is_due, sa.not_(among(_work.c.installation_id, param("closed"))))
    .where(_work.c.kind.in_(KINDS))
    .order_by(_work.c.due_at)
    .limit(1)
)
_batch = (
    sa.select(_work)
    .where(*_is_due, _work.c.kind == param("kind"))
    .where(_work.c.installation_id == param("installation_id"))
    .order_by(_work.c.due_at, _work.c.scheduled_at)
    .limit(param("limit"))
)
_BATCH = using_index(_batch, _work, "work_by_turn")
_SWEEP_BATCH = using_index(_batch, _work, "sweeps_by_lane").where(sa.text(IS_SWEEP))


class Lane(NamedTuple):
    """Each lane has its own share of the workers, so a slow one holds up no other."""

    installation_id: int
    priority: int


class Lease(Struct):
    token: str
    kind: str
    priority: int
    # The ledger's serial when it was leased: any later change outranks what is read under it.
    start_serial: int
    installation_id: int
    installation: Installation | None
    subjects: dict[int, Subject]
    # When the first of the batch had come due.
    was_due_at: float

    @property
    def lane(self) -> Lane:
        return Lane(self.installation_id, self.priority)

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
    cause: FailureCause = "unreadable"


class Deferred(Struct):
    until: float
    # Whether GitHub's limits are the reason, which health then shows.
    is_rate_limited: bool = False
    # The worker pauses the whole lane until then, so the row can stay at its front.
    keeps_place: bool = False


type Outcome = Done | Failed | Deferred


class LeaseLost(Exception):
    """Another worker has taken over, so what was read under the lease may be out of date."""


def next_due(
    db: Reader, until: float, closed: Collection[Lane], lowest_priority: int
) -> tuple[str, Lane] | None:
    """The kind and lane of the most urgent work that is due by then, outside the closed lanes."""
    for priority in range(Priority.CONFLICTS, lowest_priority + 1):
        skipped = as_list(lane.installation_id for lane in closed if lane.priority == priority)
        for kind, installation_id in db.rows(_NEXT, priority=priority, until=until, closed=skipped):
            return kind, Lane(installation_id, priority)
    return None


def acquire(tx: Transaction, kind: str, lane: Lane) -> Lease | None:
    """Lease a batch of the due work of this kind in this lane."""
    statement = _SWEEP_BATCH if lane.priority >= Priority.SWEEP else _BATCH
    given = {"kind": kind, "until": tx.now, "limit": KINDS[kind].batch, **lane._asdict()}
    batch = tx.records(Work, statement, **given)
    lease = Lease(
        token=uuid.uuid4().hex,
        kind=kind,
        priority=lane.priority,
        start_serial=tx.next_serial(),
        installation_id=lane.installation_id,
        installation=tx.get(Installation, lane.installation_id),
        subjects={},
        was_due_at=batch[0].due_at if batch else tx.now,
    )
    ids = [work.subject for work in batch]
    subjects = load_subjects(tx, kind, ids)
    waiting = runs.Waiting(tx, kind, ids, lease.start_serial)
    for work in batch:
        subject = subjects.get(work.subject)
        if work.subject not in subjects or not is_worth_reading(tx, kind, subject):
            tx.delete(work)
            sweeps.clear_failures(tx, [work])
            waiting.finish(work.subject, subject)
        elif installation_of(subject) != work.installation_id:
            work.installation_id = installation_of(subject)
            tx.put(work)
        else:
            work.lease, work.again_at = lease.token, None
            _schedule(tx, work, tx.now + LEASE_SECONDS)
            lease.subjects[work.subject] = subject
            waiting.begin(work.subject)
    return lease if lease.subjects else None


def renew(tx: Transaction, lease: Lease) -> None:
    for work in _still_held(tx, lease):
        _schedule(tx, work, tx.now + LEASE_SECONDS)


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
) -> None:
    held = _still_held(tx, lease)
    waiting = runs.Waiting(tx, lease.kind, list(lease.subjects), lease.start_serial)
    tx.preload(Repository, (repository.id for repository in lease.repositories))
    preload(tx, chain.from_iterable(found.values()))
    # A read for a former owner has failed nobody, and the transfer has asked for new ones.
    stored = (tx.one(Repository, each.id) for each in lease.repositories)
    outcomes = {**outcomes, **{r.id: Done() for r in stored if r.owned_since > lease.start_serial}}
    _note_troubles(tx, lease, [(work, outcomes[work.subject]) for work in held])
    for work in held:
        outcome, subject = outcomes[work.subject], lease.subjects[work.subject]
        _apply(tx, lease, waiting, work.subject, found[work.subject])
        if isinstance(outcome, Deferred):
            waiting.defer(work.subject, outcome.until)
        elif isinstance(outcome, Failed):
            if on_failure := KINDS[lease.kind].on_failure:
                apply(tx, lease.cause, [on_failure(work.subject, outcome.error)])
            waiting.finish(work.subject, subject, outcome.error)
        else:
            waiting.finish(work.subject, subject)
        _release(tx, lease, work, outcome)


def _note_troubles(tx: Transaction, lease: Lease, results: list[tuple[Work, Outcome]]) -> None:
    tx.preload(Failure, ((lease.kind, subject) for subject in lease.subjects))
    done = [work for work, outcome in results if isinstance(outcome, Done)]
    for work, outcome in results:
        if isinstance(outcome, Failed):
            # GitHub is not down if it answered for the rest of the batch.
            cause = "unreadable" if done and outcome.cause == "outage" else outcome.cause
            troubles.note_failure(tx, work, cause, outcome.error)
        elif isinstance(outcome, Deferred) and outcome.is_rate_limited:
            troubles.note_holdup(tx, lease.installation_id, "rate_limited", outcome.until)
    if done:
        sweeps.clear_failures(tx, done)
        troubles.clear_holdup(tx, lease.installation_id, "no_answer")


def _apply(
    tx: Transaction, lease: Lease, waiting: runs.Waiting, subject: int, facts: Sequence[Fact]
) -> None:
    tx.enqueued = []
    apply(tx, lease.cause, facts)
    waiting.follow_up(subject, tx.enqueued)


def _release(tx: Transaction, lease: Lease, work: Work, outcome: Outcome) -> None:
    """Schedule the earliest next pass that anything asks for, or else delete the work."""
    next_passes = [work.again_at] if work.again_at else []
    if isinstance(outcome, Deferred):
        next_passes.append(lease.was_due_at if outcome.keeps_place else outcome.until)
    elif isinstance(outcome, Failed):
        work.failures += 1
        if outcome.retry:
            next_passes.append(tx.now + backoff(work.failures, longest=LONGEST_RETRY_SECONDS))
    else:
        cooldown = min(LONGEST_COOLDOWN_SECONDS, outcome.cooldown * 2**work.streak)
        work.cooldown_until, work.failures = tx.now + cooldown, 0
        work.streak = min(work.streak + 1, 10) if outcome.cooldown else 0
    if next_passes:
        work.lease, work.again_at = None, None
        _schedule(tx, work, max(min(next_passes), work.cooldown_until))
    else:
        tx.delete(work)


def _schedule(tx: Transaction, work: Work, due_at: float) -> None:
    work.due_at, work.scheduled_at = due_at, tx.now
    tx.put(work)


def _still_held(tx: Transaction, lease: Lease) -> list[Work]:
    keys = [(lease.kind, subject) for subject in lease.subjects]
    tx.preload(Work, keys)
    held = [work for key in keys if (work := tx.get(Work, key)) and work.lease == lease.token]
    if len(held) < len(keys):
        raise LeaseLost
    return held
