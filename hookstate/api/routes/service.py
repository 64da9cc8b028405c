"""What the service says of itself."""

from typing import Any, Literal, get_args

from aiohttp import web

from hookstate import __version__
from hookstate.api import openapi
from hookstate.api.paging import LARGEST_PAGE
from hookstate.api.routes.events import LONGEST_WAIT_SECONDS
from hookstate.api.routing import Call, One, route
from hookstate.reports.health import Health
from hookstate.server import metrics
from ingest.uploads import LARGEST_BODY
from reconcile.conflicts import proof
from reconcile.github import watched_files
from store.queries.claims import LONGEST_CLAIM_SECONDS, LONGEST_HOLDER
from store.tenants.factories import MOST_LINKS
from store.views import View
from store.vocabulary import (
    JOB_NAMES,
    KEY_PERMISSIONS,
    EventType,
    JobName,
    KeyPermission,
    Permissions,
)


class Alive(View):
    status: Literal["alive"]


class Limits(View):
    page_size: int
    wait_seconds: int
    webhook_bytes: int
    github_requests_per_minute: int
    links_per_factory: int
    claim_seconds: int
    holder_length: int
    watched_file_bytes: int
    conflicting_files: int
    # A merge reads no more text than this once it has found a conflict.
    merge_budget_bytes: int
    # Past these, a merge in which nothing else conflicts cannot be made.
    merge_file_bytes: int
    merge_text_bytes: int


class Capabilities(View):
    version: str
    api_versions: list[str]
    reconciling: bool
    required_permissions: Permissions
    watched_files: list[str]
    settle_seconds: float
    retention_days: float
    jobs: list[JobName]
    event_types: list[EventType]
    key_permissions: list[KeyPermission]
    limits: Limits


@route("GET", "/health", permission=None)
async def get_liveness(call: Call) -> One[Alive]:
    """The process is up."""
    return One(Alive("alive"))


@route("GET", "/v1/health/ingestion", permission=None)
async def get_health(call: Call) -> One[Health]:
    """Whether stored state can be trusted. `unhealthy` comes with status 503."""
    answer = await call.service.health()
    call.status = 503 if answer.status == "unhealthy" else 200
    return One(answer)


@route("GET", "/v1/capabilities", permission=None)
async def get_capabilities(call: Call) -> One[Capabilities]:
    """What this deployment offers, and its limits."""
    settings = call.service.settings
    return One(
        Capabilities(
            version=__version__,
            api_versions=["v1"],
            reconciling=call.service.github is not None,
            required_permissions=settings.required_permissions,
            watched_files=list(settings.watched_files),
            settle_seconds=settings.settle_seconds,
            retention_days=settings.retention_days,
            jobs=list(JOB_NAMES),
            event_types=list(get_args(EventType)),
            key_permissions=list(KEY_PERMISSIONS),
            limits=Limits(
                page_size=LARGEST_PAGE,
                wait_seconds=LONGEST_WAIT_SECONDS,
                webhook_bytes=LARGEST_BODY,
                github_requests_per_minute=settings.rate_limit,
                links_per_factory=MOST_LINKS,
                claim_seconds=LONGEST_CLAIM_SECONDS,
                holder_length=LONGEST_HOLDER,
                watched_file_bytes=watched_files.LARGEST_FILE_BYTES,
                conflicting_files=proof.MOST_FILES_LISTED,
                merge_budget_bytes=proof.TEXT_BUDGET_BYTES,
                merge_file_bytes=proof.LARGEST_FILE_BYTES,
                merge_text_bytes=proof.MOST_TEXT_BYTES,
            ),
        )
    )


@route("GET", "/openapi.json", permission=None)
async def get_openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return openapi.document()


@route("GET", "/metrics", permission="metrics.read", around=metrics.answering_while_store_is_down)
async def get_metrics(call: Call) -> web.Response:
    """Prometheus metrics."""
    return await metrics.response(call.service)
