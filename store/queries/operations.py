"""How the service itself is doing: jobs, runs, the queue and the deliveries."""

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import param
from store.errors import NotFound
from store.queries.health import CLOCK_SKEW_SECONDS
from store.tables import ONLY_ROW
from store.tables.deliveries import Delivery
from store.tables.installations import Repository
from store.tables.pulls import Trigger
from store.tables.queue import FanOut, Pruning, Run, SweepState, Watermark, Work
from store.tables.quotas import Quota
from store.tables.tenants import Link
from store.tenants.scope import IS_UNBOUND, scope_of
from store.vocabulary import HOUR, JOB_NAMES, JobName

_deliveries, _jobs, _quotas = table(Delivery), table(SweepState), table(Quota)
_runs, _triggers, _work = table(Run), table(Trigger), table(Work)
_links, _repositories = table(Link), table(Repository)

_JOBS = sa.select(_jobs)
_DELIVERIES_BETWEEN = sa.select(sa.func.count()).where(
    _deliveries.c.received_at >= param("start"), _deliveries.c.received_at < param("end")
)


class Progress(Struct):
    jobs: dict[JobName, SweepState]
    watermark: Watermark | None


class QueueDepth(Struct):
    kind: str
    total: int
    due: int
    failing: int


class Totals(Struct):
    live_triggers: int
    failed_deliveries: int
    last_delivery_at: float | None


def progress(db: Reader) -> Progress:
    stored = {job.name: job for job in db.records(SweepState, _JOBS)}
    jobs = {name: stored.get(name) or SweepState(name=name) for name in JOB_NAMES}
    return Progress(jobs, watermark(db))


def watermark(db: Reader) -> Watermark | None:
    return db.get(Watermark, ONLY_ROW)


def pruned_before(db: Reader) -> float:
    """Deliveries and closed pull requests from before this time may have been forgotten."""
    pruning = db.get(Pruning, ONLY_ROW)
    return pruning.pruned_before if pruning else 0


def queue_depths(db: Reader) -> list[QueueDepth]:
    count = sa.func.count
    due, failing = count().filter(_work.c.due_at <= db.now), count().filter(_work.c.failures > 0)
    statement = sa.select(_work.c.kind, count(), due, failing).group_by(_work.c.kind)
    return [QueueDepth(*row) for row in db.rows(statement.order_by(_work.c.kind))]


def has_work_within(db: Reader, seconds: float) -> bool:
    """Whether any work is in hand or soon due. Retries of failed reads do not count."""
    is_near = _work.c.lease.is_not(None) | (_work.c.due_at <= db.now + seconds)
    has_work = sa.exists().where(is_near, _work.c.failures == 0)
    return bool(db.column(sa.select(has_work | sa.exists().select_from(table(FanOut))))[0])


def quotas(db: Reader) -> list[Quota]:
    return db.records(Quota, sa.select(_quotas).order_by(*_quotas.primary_key))


def totals(db: Reader) -> Totals:
    count, received_at = sa.select(sa.func.count()), _deliveries.c.received_at
    parts = (
        count.where(_triggers.c.ended_at.is_(None)),
        count.where(_deliveries.c.error.is_not(None)),
        # One dated by a clock that was ahead would pass for the latest until that day came.
        sa.select(sa.func.max(received_at)).where(received_at < db.now + CLOCK_SKEW_SECONDS),
    )
    return Totals(*db.rows(sa.select(*(part.scalar_subquery() for part in parts)))[0])


def count_repositories(db: Reader) -> int:
    return int(db.column(sa.select(sa.func.count()).where(sa.not_(_repositories.c.removed)))[0])


def uncovered_links(db: Reader) -> list[str]:
    """The repositories that some factory is linked to and no installation covers."""
    removed = sa.select(_repositories.c.id).where(_repositories.c.removed)
    statement = (
        sa.select(sa.func.min(_links.c.name))
        .where(_links.c.name_key.like("%/%"), IS_UNBOUND | _links.c.repository_id.in_(removed))
        .group_by(_links.c.name_key)
        .order_by(_links.c.name_key)
    )
    return db.column(statement)


def deliveries_by_hour(db: Reader, hours: int = 24) -> dict[float, int]:
    """From the start of each hour, oldest first, to the number received in it."""
    this_hour = db.now // HOUR * HOUR
    starts = (this_hour - ago * HOUR for ago in reversed(range(hours)))
    return {at: db.column(_DELIVERIES_BETWEEN, start=at, end=at + HOUR)[0] for at in starts}


def find_run(db: Reader, factory: str, run_id: str) -> Run:
    statement = sa.select(_runs).where(scope_of(factory).runs)
    run = db.first(Run, statement.where(_runs.c.id == run_id.lower()), factory=factory)
    if run is None:
        raise NotFound(f"no reconcile run has the id {run_id}")
    return run


def runs(db: Reader, factory: str, before: int | None, limit: int) -> list[Run]:
    """Newest first."""
    statement = sa.select(_runs).where(scope_of(factory).runs)
    if before is not None:
        statement = statement.where(_runs.c.serial < before)
    return db.records(Run, statement.order_by(_runs.c.serial.desc()).limit(limit), factory=factory)
