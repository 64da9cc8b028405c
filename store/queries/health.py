"""The failures and holdups that concern a factory."""

from datetime import datetime
from functools import cache
from itertools import product
from typing import NamedTuple, get_args

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Condition, Statement, param
from store.tables.installations import Installation, Repository
from store.tables.queue import APP, SweepState, Work
from store.tables.troubles import Failure, FailureCause, Holdup, HoldupCause
from store.tenants.scope import EVERYTHING, Scope, scope_of
from store.views import View, moment
from store.vocabulary import DEFAULT_FACTORY, JOB_NAMES, JobName, Priority

# Replicas' clocks may differ by this much. A time further ahead was stored under a wrong clock.
CLOCK_SKEW_SECONDS = 60
WITHHELD = "`hookstate status` tells the operator why"

_failures, _holdups, _work = table(Failure), table(Holdup), table(Work)
_installations, _repositories, _sweeps = table(Installation), table(Repository), table(SweepState)

_its_work = (_work.c.kind == _failures.c.kind) & (_work.c.subject == _failures.c.subject)
_is_before_last_sweep = sa.exists().where(
    _sweeps.c.name == _failures.c.job,
    _sweeps.c.complete_as_of > _failures.c.failed_at,
)
# A failure that is not retried counts until a whole sweep has passed without repeating it.
IS_CURRENT: Condition = sa.exists().where(_its_work) | ~_is_before_last_sweep
_ANY_FAILURE = sa.select(_failures.c.kind).limit(1)
_CATCHING_UP = (
    sa.select(_work.c.kind)
    .where(_work.c.priority == Priority.SWEEP, _work.c.failures == 0)
    .where(~sa.exists().where(_failures.c.job.in_(JOB_NAMES), _failures.c.cause == "refused"))
    .limit(1)
)


class Trouble(NamedTuple):
    """The oldest failure of one job with one cause, or all holdups with one cause."""

    job: JobName | None
    cause: FailureCause | HoldupCause
    since: float
    until: float | None = None
    # The public is shown neither.
    error: str | None = None
    repository: str | None = None


class _Statements(NamedTuple):
    oldest: Statement
    page: Statement
    total: Statement
    holdups: Statement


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
    statements = _statements(scope_of(viewer))
    holdups = db.rows(statements.holdups, factory=viewer, now=db.now)
    found = [Trouble(None, *row) for row in holdups]
    causes = [cause for cause in get_args(FailureCause) if factory or cause != "unreadable"]
    # One probe of an index for each pair, since an outage can fail every repository.
    for job, cause in product(JOB_NAMES, causes) if db.rows(_ANY_FAILURE) else ():
        for since, *details in db.rows(statements.oldest, factory=viewer, job=job, cause=cause):
            found.append(
                Trouble(job, cause, min(since, db.now), None, *(details if factory else ()))
            )
    return sorted(found, key=lambda trouble: trouble.since)


def failing_reads(db: Reader, factory: str, offset: int = 0, limit: int = 100) -> list[FailingRead]:
    """Oldest first."""
    rows = db.rows(_statements(scope_of(factory)).page, factory=factory, offset=offset, limit=limit)
    return [
        FailingRead(kind, repository, account, error, moment(since), moment(retry_at))
        for kind, repository, account, error, since, retry_at in rows
    ]


def count_failing_reads(db: Reader, factory: str) -> int:
    return int(db.column(_statements(scope_of(factory)).total, factory=factory)[0])


def is_catching_up(db: Reader) -> bool:
    """Whether a sweep has work yet to try, and may still succeed in full.

    While GitHub refuses one installation none ever does, which is no fault of the others.
    """
    return bool(db.rows(_CATCHING_UP))


@cache
def _statements(scope: Scope) -> _Statements:
    held = _repositories.c.id == _failures.c.repository_id
    holder = _installations.c.id == _failures.c.installation_id
    is_seen = sa.case(
        (_failures.c.repository_id.is_not(None), scope.one_repository & ~_repositories.c.removed),
        (_failures.c.installation_id != APP, scope.installations),
        else_=sa.true(),
    )
    is_active = _installations.c.status.is_(None) | (_installations.c.status == "active")
    current = (
        sa.select()
        .select_from(_failures.outerjoin(_repositories, held).outerjoin(_installations, holder))
        .where(is_seen, is_active, IS_CURRENT)
    )
    # Work for the whole App may quote any tenant's names.
    is_for_app = _failures.c.installation_id == APP
    error: sa.ColumnElement[str] = _failures.c.error
    if scope is not EVERYTHING:
        error = sa.case((is_for_app & (_failures.c.cause != "outage"), WITHHELD), else_=error)
    names = _failures.c.kind, _repositories.c.name, _installations.c.account
    retry_at = sa.select(_work.c.due_at).where(_its_work).scalar_subquery()
    seen = sa.select(_installations.c.id).where(scope.installations)
    period = sa.func.min(_holdups.c.since), sa.func.max(_holdups.c.until)
    return _Statements(
        oldest=current.add_columns(_failures.c.since, error, _repositories.c.name)
        .where(_failures.c.job == param("job"), _failures.c.cause == param("cause"))
        .order_by(_failures.c.since)
        .limit(1),
        page=current.add_columns(*names, error, _failures.c.since, retry_at)
        .order_by(_failures.c.since, *_failures.primary_key)
        .limit(param("limit"))
        .offset(param("offset")),
        total=current.add_columns(sa.func.count()),
        holdups=sa.select(_holdups.c.cause, *period)
        .where(_holdups.c.until > param("now"))
        .where(_holdups.c.since - CLOCK_SKEW_SECONDS < param("now"))
        .where((_holdups.c.installation_id == APP) | _holdups.c.installation_id.in_(seen))
        .group_by(_holdups.c.cause),
    )
