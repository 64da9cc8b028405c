"""Access reports, and `?require=`."""

from functools import partial
from operator import attrgetter
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from hookstate.api.errors import ApiError
from hookstate.api.names import NamePart
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from hookstate.permissions import parse_permissions
from hookstate.reports.access import AccessReport, holder_of, is_enough, missing_permissions, report
from hookstate.reports.findings import installation_findings
from store.queries import access, repositories
from store.queries.access import AccessState
from store.scalars import Text
from store.vocabulary import AccessStatus, Permissions

PermissionList = Annotated[
    str, Meta(max_length=4000, description="Such as `pull_requests:write,contents:read`.")
]


class Reports(Paged, kw_only=True):
    status: AccessStatus | UnsetType = UNSET


class Report(Params):
    owner: NamePart
    name: NamePart
    require: PermissionList | UnsetType = UNSET


@route("GET", "/v1/repositories/access")
async def list_access(call: Call, params: Reports) -> Page[AccessReport]:
    """An access report for each repository, by name."""
    required = call.service.settings.required_permissions
    found = await call.store.read(
        access.page,
        call.factory,
        params.after(tuple[Text, Place], access.START),
        params.wanted,
        params.status or None,
        partial(is_enough, required=required),
    )
    app = await call.store.read(repositories.app)
    return params.page(found, attrgetter("position"), partial(report, required=required, app=app))


@route(
    "GET",
    "/v1/repositories/{owner}/{name}/access",
    errors=[
        "repository_permissions_pending",
        "installation_suspended",
        "not_installed",
        "github_request_failed",
        "github_unavailable",
    ],
)
async def get_access(call: Call, params: Report) -> One[AccessReport]:
    """One access report. With `require`, 409 unless a token with those permissions can be had."""
    try:
        wanted = None if params.require is UNSET else parse_permissions(params.require)
    except ValueError as error:
        raise ApiError("bad_request", f"bad parameter require: {error}") from None
    state = await call.store.read(access.one, call.factory, f"{params.owner}/{params.name}")
    required = call.service.settings.required_permissions
    answer = report(state, required, None)
    if answer.missing_permissions or answer.status == "fail":
        # Only what is amiss needs the App's own settings, and the usual read is spared them.
        answer = report(state, required, await call.store.read(repositories.app))
    if wanted:
        await _require(call, state, wanted, answer)
    return One(answer)


async def _require(call: Call, state: AccessState, wanted: Permissions, full: AccessReport) -> None:
    installation = holder_of(state)
    if installation is None:
        raise ApiError("not_installed", full.findings[0].message, findings=full.findings)
    where = {"settings_url": installation.settings_url}
    if installation.status != "active":
        message = full.findings[0].message
        raise ApiError("installation_suspended", message, findings=full.findings[:1], **where)
    if installation.permissions is None:
        raise ApiError(
            "github_unavailable" if call.service.github else "github_request_failed",
            "the installation's permissions have not been read from GitHub yet",
        )
    if not is_enough(installation.permissions, wanted):
        app = await call.store.read(repositories.app)
        missing = missing_permissions(installation.permissions, wanted, app)
        findings = [
            f for f in installation_findings(installation, missing, app) if f.level == "warn"
        ]
        raise ApiError(
            "repository_permissions_pending",
            " ".join(f"{finding.message} {finding.fix}" for finding in findings),
            missing_permissions=missing,
            findings=findings,
            **where,
        )
