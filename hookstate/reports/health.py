"""Whether stored state can be trusted: for anyone, which names no tenant, or for one factory."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from hookstate.reports.wording import duration
from store.db.reader import Reader
from store.queries import health, operations
from store.queries.health import Trouble
from store.queries.operations import Progress
from store.tables.queue import SweepState
from store.tables.troubles import FailureCause, HoldupCause
from store.views import View, moment
from store.vocabulary import JobName

Status = Literal["healthy", "degraded", "unhealthy"]

GRACE_SECONDS = 60
# The most telling first.
CAUSES: dict[FailureCause | HoldupCause, str] = {
    "no_answer": "GitHub is not answering",
    "outage": "GitHub is failing or out of reach",
    "rate_limited": "GitHub's rate limit holds up reads",
    "refused": "GitHub refuses requests",
    "internal": "hookstate has an internal error; see its log",
    "crashing": "a background task keeps failing; see hookstate's log",
    "unreadable": "cannot be read",
}


class Dependency(View):
    name: str
    status: Status
    message: str
    since: datetime | None = None
    # When it will end by itself, where that is known.
    until: datetime | None = None
    last_good_read_at: datetime | None = None


class Health(View):
    status: Status
    dependencies: list[Dependency]


class HealthEvidence(NamedTuple):
    progress: Progress
    troubles: list[Trouble]
    is_catching_up: bool


STORE_IS_DOWN = Health("unhealthy", [Dependency("store", "unhealthy", "cannot be read or written")])


def read_evidence(db: Reader, factory: str | None) -> HealthEvidence:
    troubles = health.troubles(db, factory)
    return HealthEvidence(operations.progress(db), troubles, health.is_catching_up(db))


def assess(
    evidence: HealthEvidence,
    intervals: Mapping[JobName, float],
    now: float,
    *,
    sql_fails: bool = False,
) -> Health:
    """`intervals` is empty while reconciling is off."""
    dependencies = [_store(evidence, sql_fails), _github(evidence, bool(intervals), now)]
    for name, interval in intervals.items():
        dependencies.append(_sweep(evidence, evidence.progress.jobs[name], interval, now))
    is_healthy = all(dependency.status == "healthy" for dependency in dependencies)
    return Health("healthy" if is_healthy else "degraded", dependencies)


def is_overdue(job: SweepState, interval: float, now: float) -> bool:
    """However long a sweep takes, it is not overdue while it gets further."""
    return now > max(job.finished_at or 0, job.advanced_at) + 2 * interval + GRACE_SECONDS


def _store(evidence: HealthEvidence, sql_fails: bool) -> Dependency:
    if sql_fails:
        return Dependency("store", "degraded", "an SQL statement fails; see hookstate's log")
    crashes = [each for each in evidence.troubles if each.cause == "crashing"]
    return _troubled("store", crashes) if crashes else Dependency("store", "healthy", "ok")


def _github(evidence: HealthEvidence, is_reconciling: bool, now: float) -> Dependency:
    if not is_reconciling:
        return Dependency("github", "degraded", "reconciling is off: there are no App credentials")
    last_good_read = max(job.succeeded_at or 0 for job in evidence.progress.jobs.values())
    troubles = [each for each in evidence.troubles if each.cause != "crashing"]
    found = _troubled("github", troubles) if troubles else Dependency("github", "healthy", "ok")
    found.last_good_read_at = moment(min(last_good_read, now) or None)
    return found


def _sweep(evidence: HealthEvidence, job: SweepState, interval: float, now: float) -> Dependency:
    last_good_read = job.succeeded_at
    if failures := [each for each in evidence.troubles if each.job == job.name]:
        found = _troubled(job.name, failures)
    elif reason := _why_behind(evidence, job, interval, now):
        found = Dependency(job.name, "degraded", reason)
    else:
        # Whatever failed in the last sweep was another factory's.
        found, last_good_read = Dependency(job.name, "healthy", "ok"), job.finished_at
        if (took := job.took_seconds or 0) > interval:
            found.message += f"; a sweep takes {duration(took)}, longer than its interval"
    found.last_good_read_at = moment(last_good_read and min(last_good_read, now))
    return found


def _why_behind(
    evidence: HealthEvidence, job: SweepState, interval: float, now: float
) -> str | None:
    # A first sweep whose listing failed is not over until what the retries find has been read.
    has_more_to_find = evidence.is_catching_up or any(
        each.job == "installations" and each.cause != "unreadable" for each in evidence.troubles
    )
    if job.finished_at is None or (job.succeeded_at is None and has_more_to_find):
        return "the first sweep has not finished"
    if is_overdue(job, interval, now):
        return "overdue"
    lost_at = evidence.progress.watermark.gap_found_at if evidence.progress.watermark else None
    if lost_at and job.name != "deliveries" and (job.complete_as_of or 0) < lost_at:
        return "deliveries were lost, and the sweep that makes up for them has not finished"
    return None


def _troubled(name: str, troubles: list[Trouble]) -> Dependency:
    first = min(troubles, key=lambda each: list(CAUSES).index(each.cause))
    message = CAUSES[first.cause]
    if first.cause == "unreadable":
        message = f"{first.repository} {message} ({first.error})"
    elif first.error:
        message = first.error if first.cause == "outage" else f"{message} ({first.error})"
        message += f", first for {first.repository}" if first.repository else ""
    until = first.until if first.cause == "rate_limited" else None
    return Dependency(name, "degraded", message, moment(first.since), moment(until))
