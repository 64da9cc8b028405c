"""Prometheus metrics. No label names a tenant, an account or a repository.

The counters live where they count, in `ingest.receiver` and `reconcile.github.client`. The gauges
here describe the store, so every replica reports the same ones.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple, get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from hookstate.api.routing import WebHandler
from hookstate.reports import health
from hookstate.reports.access import count_reports
from hookstate.reports.lost_protection import lost_protection
from hookstate.reports.status import read_status
from hookstate.server.service import Service
from store.db.reader import Reader
from store.errors import StoreError
from store.findings import FindingCode
from store.queue.kinds import KINDS
from store.tenants import keys
from store.vocabulary import DAY, DEFAULT_FACTORY


class _Scrape(NamedTuple):
    gauges: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.gauges


async def response(service: Service) -> web.Response:
    verdict = await service.health()
    try:
        stored = await service.store.scan(lambda db: [*_stored_gauges(db, service)])
    except StoreError:
        verdict, stored = health.STORE_IS_DOWN, []
    return _exposition(*_health_gauges(verdict), *stored)


def answering_while_store_is_down(handle: WebHandler) -> WebHandler:
    """Keys are checked in the store. While it is down, one that scraped before still may."""
    admitted: set[str] = set()

    async def scrape(request: web.Request) -> web.Response:
        scraper = keys.digest(request.headers.get("Authorization", ""))
        answer = await handle(request)
        if answer.status >= 500 and scraper in admitted:
            return _exposition(*_health_gauges(health.STORE_IS_DOWN))
        if answer.status == 200:
            admitted.add(scraper)
        else:
            admitted.discard(scraper)
        return answer

    return scrape


def _exposition(*gauges: Metric) -> web.Response:
    body = generate_latest() + generate_latest(_Scrape(gauges))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _health_gauges(verdict: health.Health) -> Iterator[Metric]:
    yield _gauges(
        "health",
        "1 for the status that /v1/health/ingestion gives.",
        "status",
        {status: status == verdict.status for status in get_args(health.Status)},
    )
    yield _gauges(
        "dependency_healthy",
        "Whether the store, GitHub and each sweep are in order.",
        "dependency",
        {each.name: each.status == "healthy" for each in verdict.dependencies},
    )


def _stored_gauges(db: Reader, service: Service) -> Iterator[Metric]:
    status = read_status(db, service.intervals)
    # Prometheus keeps the label `job` for itself.
    yield _gauges(
        "sweep_success_timestamp_seconds",
        "When the job last swept everything with no failure; 0 if never.",
        "sweep",
        {job.name: _timestamp(job.succeeded_at) for job in status.jobs},
    )
    yield _gauges(
        "sweep_interval_seconds",
        "The least time between sweeps. Absent while reconciling is off.",
        "sweep",
        {job.name: job.interval_seconds for job in status.jobs if job.interval_seconds},
    )
    idle = dict.fromkeys(KINDS, 0)
    for name, about, counts in (
        ("queue_depth", "Queued work.", {q.kind: q.total for q in status.queue}),
        ("queue_due", "Queued work whose time has come.", {q.kind: q.due for q in status.queue}),
        ("failing_reads", "Reads that await a retry.", {q.kind: q.failing for q in status.queue}),
    ):
        yield _gauges(name, about, "kind", idle | counts)
    yield _gauges(
        "github_quota_lowest_ratio",
        "The least share of its quota that any installation has left; 0 while one is blocked.",
        "resource",
        {
            resource: min((q.share for q in status.quotas if q.resource == resource), default=1)
            for resource in ("core", "graphql")
        },
    )
    yield _gauge("repositories", "Repositories that an installation covers.", status.repositories)
    yield _gauge("live_triggers", "Live conflict triggers.", status.live_triggers)
    yield _gauge("failed_deliveries", "Deliveries kept but not applied.", status.failed_deliveries)
    yield _gauge(
        "last_delivery_timestamp_seconds",
        "When a delivery was last recorded; 0 if never.",
        _timestamp(status.last_delivery_at),
    )
    reports = count_reports(db, DEFAULT_FACTORY, service.settings.required_permissions)
    yield _gauges(
        "repositories_by_finding",
        "Repositories whose access report has the finding.",
        "finding",
        {code: reports.by_finding[code] for code in get_args(FindingCode)},
    )
    yield _gauge(
        "protections_lost",
        "Default branches that a build could newly push to in the last day, and still can.",
        len(lost_protection(db, since=db.now - DAY)),
    )


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"hookstate_{name}", about, value)


def _gauges(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"hookstate_{name}", about, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family


def _timestamp(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0
