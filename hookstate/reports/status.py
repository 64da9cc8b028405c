"""How the service is doing: one reading for `hookstate status`, the status page and the metrics."""

from collections.abc import Mapping
from datetime import datetime

from hookstate.reports import health
from store.db.reader import Reader
from store.queries import operations
from store.queries.health import FailingRead, Trouble, count_failing_reads, failing_reads
from store.queries.operations import QueueDepth
from store.tables.queue import SweepState
from store.tables.quotas import Quota
from store.views import View, moment
from store.vocabulary import DEFAULT_FACTORY, JobName

FAILING_READS_SHOWN = 20


class Freshness(View):
    name: JobName
    status: health.Status
    message: str
    interval_seconds: float | None
    started_at: datetime | None
    finished_at: datetime | None
    # The last good read.
    succeeded_at: datetime | None
    took_seconds: float | None
    last_error: str | None


class QuotaLeft(View):
    installation_id: int
    resource: str
    limit: int
    remaining: int
    reset_at: datetime
    blocked_until: datetime | None

    @property
    def share(self) -> float:
        return 0 if self.blocked_until else self.remaining / self.limit


class Status(View):
    health: health.Health
    jobs: list[Freshness]
    # The oldest few. These, health and the jobs are one factory's; the rest spans all of them.
    failing_reads: list[FailingRead]
    failing_read_count: int
    queue: list[QueueDepth]
    # The scarcest first. One whose hour has run out is full again, and is left out.
    quotas: list[QuotaLeft]
    repositories: int
    live_triggers: int
    failed_deliveries: int
    last_delivery_at: datetime | None


def read_status(
    db: Reader, intervals: Mapping[JobName, float], factory: str = DEFAULT_FACTORY
) -> Status:
    now, totals, evidence = db.now, operations.totals(db), health.read_evidence(db, factory)
    verdict = health.assess(evidence, intervals, now)
    quotas = [_left(quota, now) for quota in operations.quotas(db) if _is_in_force(quota, now)]
    return Status(
        health=verdict,
        jobs=[
            _freshness(job, intervals.get(job.name), verdict, evidence.troubles)
            for job in evidence.progress.jobs.values()
        ],
        failing_reads=failing_reads(db, factory, limit=FAILING_READS_SHOWN),
        failing_read_count=count_failing_reads(db, factory),
        queue=operations.queue_depths(db),
        quotas=sorted(quotas, key=lambda quota: quota.share),
        repositories=operations.count_repositories(db),
        live_triggers=totals.live_triggers,
        failed_deliveries=totals.failed_deliveries,
        last_delivery_at=moment(totals.last_delivery_at),
    )


def _freshness(
    job: SweepState, interval: float | None, verdict: health.Health, troubles: list[Trouble]
) -> Freshness:
    switched_off = health.Dependency(job.name, "degraded", "off")
    own = next((each for each in verdict.dependencies if each.name == job.name), switched_off)
    return Freshness(
        name=job.name,
        status=own.status,
        message=own.message,
        interval_seconds=interval,
        started_at=moment(job.started_at),
        finished_at=moment(job.finished_at),
        succeeded_at=own.last_good_read_at or moment(job.succeeded_at),
        took_seconds=job.took_seconds,
        last_error=next((each.error for each in troubles if each.job == job.name), None),
    )


def _is_in_force(quota: Quota, now: float) -> bool:
    return now < quota.blocked_until or (now < quota.reset_at and quota.limit > 0)


def _left(quota: Quota, now: float) -> QuotaLeft:
    return QuotaLeft(
        installation_id=quota.installation_id,
        resource=quota.resource,
        limit=quota.limit,
        remaining=quota.remaining,
        reset_at=moment(quota.reset_at),
        blocked_until=moment(quota.blocked_until) if now < quota.blocked_until else None,
    )
