"""Access reports, and `?require=`."""

from operator import attrgetter
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType, field

from hookstate.api.errors import ApiError, Code
from hookstate.api.names import NamePart
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from hookstate.permissions import parse_permissions
from hookstate.reports.access import (
    AccessReport,
    missing_permissions,
    read_report,
    read_reports,
    report,
)
from hookstate.reports.findings import permission_findings
from store.db.reader import Reader
from store.findings import FindingCode
from store.queries import access, repositories
from store.queries.access import AccessState
from store.scalars import Text
from store.tables.installations import App
from store.vocabulary import AccessStatus, Permissions

PermissionList = Annotated[
    str, Meta(max_length=4000, description="Such as `pull_requests:write,contents:read`.")
]
REQUIRE_ERRORS: list[Code] = [
    "repository_permissions_pending",
    "installation_suspended",
    "not_installed",
    "repository_archived",
    "github_request_failed",
    "github_unavailable",
]


class Reports(Paged, kw_only=True):
    status: list[AccessStatus] = field(default_factory=list)
    finding: list[FindingCode] = field(default_factory=list)


class Report(Params):
    owner: NamePart
    name: NamePart
    require: PermissionList | UnsetType = UNSET


@route("GET", "/v1/repositories/access")
async def list_access(call: Call, params: Reports) -> Page[AccessReport]:
    """An access report for each repository, by name. Several values of a filter mean any."""
    reports = await call.store.read(
        read_reports,
        call.factory,
        call.service.settings.required_permissions,
        statuses=params.status,
        findings=params.finding,
        after=params.after(tuple[Text, Place], access.START),
        limit=params.wanted,
    )
    return params.page(reports, attrgetter("position"), lambda each: each)


@route("GET", "/v1/repositories/{owner}/{name}/access", errors=REQUIRE_ERRORS)
async def get_access(call: Call, params: Report) -> One[AccessReport]:
    """One access report. With `require`, 409 unless a token with those permissions can be had."""
    name, wanted = f"{params.owner}/{params.name}", parse_required(params.require)
    required = call.service.settings.required_permissions
    if wanted is None:
        return One(await call.store.read(read_report, call.factory, name, required))

    def read(db: Reader) -> AccessReport:
        state, app = access.one(db, call.factory, name), repositories.app(db)
        _check(call, state, wanted, app)
        return report(state, required, app)

    return One(await call.store.read(read))


def parse_required(text: str | UnsetType) -> Permissions | None:
    try:
        return None if text is UNSET else parse_permissions(text)
    except ValueError as error:
        raise ApiError("bad_request", f"bad parameter require: {error}") from None


async def require(call: Call, repository_id: int, wanted: Permissions) -> None:
    """Refuse unless a token with these permissions can be had. GitHub is not called."""
    await call.store.read(
        lambda db: _check(call, access.by_id(db, repository_id), wanted, repositories.app(db))
    )


def _check(call: Call, state: AccessState, wanted: Permissions, app: App | None) -> None:
    installation = state.installation

    def refusal(code: Code, **details: object) -> ApiError:
        gravest = report(state, {}, app).findings[0]
        return ApiError(code, gravest.message, findings=[gravest], **details)

    if installation is None or not state.is_held:
        raise refusal("not_installed")
    if "installation_suspended" in state.findings:
        raise refusal("installation_suspended", settings_url=installation.settings_url)
    if "archived" in state.findings and any(level != "read" for level in wanted.values()):
        raise refusal("repository_archived")
    if installation.permissions is None:
        why = f": {installation.last_error}" if installation.last_error else ""
        raise ApiError(
            "github_unavailable" if call.service.github else "github_request_failed",
            f"the installation's permissions have not been read from GitHub yet{why}",
        )
    if missing := missing_permissions(installation.permissions, wanted, app):
        findings = [*permission_findings(installation, missing, app)]
        raise ApiError(
            "repository_permissions_pending",
            " ".join(f"{finding.message} {finding.fix}" for finding in findings),
            missing_permissions=missing,
            findings=findings,
            settings_url=installation.settings_url,
        )
