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


class Capabilities(View):
    version: str
    api_versions: list[str]
    reconciling: bool
    required_permissions: Permissions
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
            settle_seconds=settings.settle_seconds,
            retention_days=settings.retention_days,
            jobs=list(JOB_NAMES),
            event_types=list(get_args(EventType)),
            key_permissions=list(KEY_PERMISSIONS),
            limits=Limits(LARGEST_PAGE, LONGEST_WAIT_SECONDS, LARGEST_BODY, settings.rate_limit),
        )
    )


@route("GET", "/openapi.json", permission=None)
async def get_openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return openapi.document()


@route("GET", "/metrics", permission="metrics.read", around=metrics.outlasting_the_store)
async def get_metrics(call: Call) -> web.Response:
    """Prometheus metrics."""
    return await metrics.response(call.service)
