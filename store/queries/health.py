"""The failures and holdups that concern a factory."""

from datetime import datetime
from functools import cache
from typing import Literal, NamedTuple

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Condition, Statement, param
from store.tables.installations import Installation, Repository
from store.tables.queue import APP, SweepState, Work
from store.tables.troubles import Failure, FailureCause, Holdup, HoldupCause
from store.tenants.scope import Scope, scope_of
from store.views import View, moment
from store.vocabulary import DEFAULT_FACTORY, JobName, Priority

# Replicas' clocks may differ by this much. A time further ahead was stored under a wrong clock.
CLOCK_SKEW_SECONDS = 60

_failures, _holdups, _work = table(Failure), table(Holdup), table(Work)
_installations, _repositories, _sweeps = table(Installation), table(Repository), table(SweepState)

_its_work = (_work.c.kind == _failures.c.kind) & (_work.c.subject == _failures.c.subject)
_is_before_last_sweep = sa.exists().where(
    _sweeps.c.name == _failures.c.job,
    _sweeps.c.complete_as_of > _failures.c.failed_at,
)
# A failure that is not retried counts until a whole sweep has passed without repeating it.
IS_CURRENT: Condition = sa.exists().where(_its_work) | ~_is_before_last_sweep
_SWEEPING = (
    sa.select(_work.c.kind).where(_work.c.priority == Priority.SWEEP, _work.c.failures == 0)
).limit(1)


class Trouble(NamedTuple):
    """All failures of one job with one cause, or all holdups with one cause."""

    job: JobName | None
    cause: FailureCause | HoldupCause
    reads: int
    since: float
    until: float | None
    # One of the errors, and one of the repositories. The public is shown neither.
    error: str | None = None
    repository: str | None = None


class FailingRead(View):
    kind: str
    repository: str | None
    account: str | None
    error: str
    since: datetime
    # None if it is left to the next sweep.
    retry_at: datetime | None


def troubles(db: Reader, factory: str | None) -> list[Trouble]:
    """Oldest first. With no factory, what the public may know: nothing of single repositories."""
    viewer = factory or DEFAULT_FACTORY
    scope = scope_of(viewer)
    found = [
        Trouble(job, cause, count, min(since, db.now), None, *(details if factory else ()))
        for job, cause, count, since, *details in db.rows(_failing(scope, "groups"), factory=viewer)
        if factory or cause != "unreadable"
    ]
    for cause, since, until in db.rows(_held_up(scope), factory=viewer, now=db.now):
        found.append(Trouble(None, cause, 0, since, until))
    return sorted(found, key=lambda trouble: trouble.since)


def failing_reads(db: Reader, factory: str, offset: int = 0, limit: int = 100) -> list[FailingRead]:
    """Oldest first."""
    statement = _failing(scope_of(factory), "page")
    return [
        FailingRead(kind, repository, account, error, moment(since), moment(retry_at))
        for kind, repository, account, error, since, retry_at in db.rows(
            statement, factory=factory, offset=offset, limit=limit
        )
    ]


def count_failing_reads(db: Reader, factory: str) -> int:
    return sum(trouble.reads for trouble in troubles(db, factory))


def is_sweeping(db: Reader) -> bool:
    """Whether any of a sweep's work has yet to be tried."""
    return bool(db.rows(_SWEEPING))


@cache
def _failing(scope: Scope, shape: Literal["groups", "page"]) -> Statement:
    held = _repositories.c.id == _failures.c.repository_id
    holder = _installations.c.id == _failures.c.installation_id
    is_seen = sa.case(
        (_failures.c.repository_id.is_not(None), scope.repositories & ~_repositories.c.removed),
        (_failures.c.installation_id != APP, scope.installations),
        else_=sa.true(),
    )
    is_active = _installations.c.status.is_(None) | (_installations.c.status == "active")
    current = (
        sa.select()
        .select_from(_failures.outerjoin(_repositories, held).outerjoin(_installations, holder))
        .where(is_seen, is_active, IS_CURRENT)
    )
    if shape == "groups":
        group = _failures.c.job, _failures.c.cause
        samples = (_failures.c.since, _failures.c.error, _repositories.c.name)
        return current.add_columns(*group, sa.func.count(), *map(sa.func.min, samples)).group_by(
            *group
        )
    names = _failures.c.kind, _repositories.c.name, _installations.c.account
    retry_at = sa.select(_work.c.due_at).where(_its_work).scalar_subquery()
    return (
        current.add_columns(*names, _failures.c.error, _failures.c.since, retry_at)
        .order_by(_failures.c.since, *_failures.primary_key)
        .limit(param("limit"))
        .offset(param("offset"))
    )


@cache
def _held_up(scope: Scope) -> Statement:
    seen = sa.select(_installations.c.id).where(scope.installations)
    return (
        sa.select(_holdups.c.cause, sa.func.min(_holdups.c.since), sa.func.max(_holdups.c.until))
        .where(_holdups.c.until > param("now"))
        .where(_holdups.c.since - CLOCK_SKEW_SECONDS < param("now"))
        .where((_holdups.c.installation_id == APP) | _holdups.c.installation_id.in_(seen))
        .group_by(_holdups.c.cause)
    )
