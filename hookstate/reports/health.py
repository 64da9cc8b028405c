"""Whether stored state can be trusted. Anyone may read this, so it names no tenant. Pure."""

from collections.abc import Mapping
from typing import Literal

from store.queries.operations import Progress
from store.tables.queue import SweepState
from store.views import View
from store.vocabulary import JobName

Status = Literal["healthy", "degraded", "unhealthy"]

GRACE_SECONDS = 60


class Dependency(View):
    name: str
    status: Status
    message: str


class Health(View):
    status: Status
    dependencies: list[Dependency]


STORE_IS_DOWN = Health("unhealthy", [Dependency("store", "unhealthy", "cannot be read or written")])


def assess(progress: Progress, intervals: Mapping[JobName, float], now: float) -> Health:
    """`intervals` is empty while reconciling is off."""
    dependencies = [Dependency("store", "healthy", "ok"), _github(progress, bool(intervals))]
    lost_at = progress.watermark.gap_found_at if progress.watermark else None
    for name, interval in intervals.items():
        trouble = _trouble(progress.jobs[name], interval, lost_at, now)
        dependencies.append(Dependency(name, "degraded" if trouble else "healthy", trouble or "ok"))
    is_healthy = all(dependency.status == "healthy" for dependency in dependencies)
    return Health("healthy" if is_healthy else "degraded", dependencies)


def is_overdue(job: SweepState, interval: float, now: float) -> bool:
    return now > (job.finished_at or 0) + 2 * interval + GRACE_SECONDS


def _github(progress: Progress, is_reconciling: bool) -> Dependency:
    if not is_reconciling:
        return Dependency("github", "degraded", "reconciling is off: there are no App credentials")
    if progress.failing_work:
        return Dependency("github", "degraded", f"{progress.failing_work} reads await a retry")
    return Dependency("github", "healthy", "ok")


def _trouble(
    job: SweepState, interval: float, deliveries_lost_at: float | None, now: float
) -> str | None:
    if job.finished_at is None:
        return "the first sweep has not finished"
    if job.last_error:
        return "the last sweep had failures"
    if is_overdue(job, interval, now):
        return "overdue"
    if deliveries_lost_at and job.finished_at < deliveries_lost_at:
        return "deliveries were lost, and the sweep that makes up for them has not finished"
    return None
