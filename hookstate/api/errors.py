"""The error body, and the code and status that each failure gets."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec
from aiohttp import web
from msgspec import UNSET, Struct, UnsetType, field

from hookstate.reports.findings import Finding, MissingPermission
from reconcile.github.failures import GitHubError, Refused
from store.errors import CursorExpired, Invalid, NotFound, StatementFailed, StoreError
from store.vocabulary import EndReason, KeyPermission

Code = Literal[
    "bad_request",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "conflict_resolution_off",
    "conflict_not_live",
    "conflict_not_buildable",
    "repository_permissions_pending",
    "installation_suspended",
    "not_installed",
    "conflict_claimed",
    "repository_archived",
    "no_control_plane",
    "control_plane_not_in_installation",
    "file_unreadable",
    "cursor_expired",
    "payload_too_large",
    "rate_limited",
    "internal_error",
    "github_request_failed",
    "github_unavailable",
    "store_unavailable",
]
STATUS: dict[Code, int] = {
    "bad_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict_resolution_off": 409,
    "conflict_not_live": 409,
    "conflict_not_buildable": 409,
    "repository_permissions_pending": 409,
    "installation_suspended": 409,
    "not_installed": 409,
    "conflict_claimed": 409,
    "repository_archived": 409,
    "no_control_plane": 409,
    "control_plane_not_in_installation": 409,
    "file_unreadable": 409,
    "cursor_expired": 410,
    "payload_too_large": 413,
    "rate_limited": 429,
    "internal_error": 500,
    "github_request_failed": 502,
    "github_unavailable": 503,
    "store_unavailable": 503,
}
_STORE_CODES: dict[type[StoreError], Code] = {
    Invalid: "bad_request",
    NotFound: "not_found",
    CursorExpired: "cursor_expired",
    StatementFailed: "internal_error",
}


class Error(Struct, rename="camel"):
    code: Code
    message: str
    required_permission: KeyPermission | UnsetType = field(
        default=UNSET, name="required_permission"
    )
    end_reason: EndReason | UnsetType | None = UNSET
    missing_permissions: list[MissingPermission] | UnsetType = UNSET
    settings_url: str | UnsetType | None = UNSET
    expires_at: datetime | UnsetType = UNSET
    findings: list[Finding] | UnsetType = UNSET


class ErrorBody(Struct):
    error: Error


class ApiError(Exception):
    def __init__(self, code: Code, message: str, **details: Any) -> None:
        super().__init__(message)
        self.error = Error(code, message, **details)
        self.status = STATUS[code]

    def response(self, headers: Mapping[str, str] | None = None) -> web.Response:
        body = msgspec.json.encode(ErrorBody(self.error))
        response = web.Response(
            status=self.status, body=body, content_type="application/json", headers=headers
        )
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def as_api_error(failure: ApiError | StoreError | GitHubError) -> ApiError:
    if isinstance(failure, StoreError):
        return ApiError(_STORE_CODES.get(type(failure), "store_unavailable"), str(failure))
    if isinstance(failure, GitHubError):
        is_lasting = isinstance(failure, Refused)
        return ApiError(
            "github_request_failed" if is_lasting else "github_unavailable", str(failure)
        )
    return failure


def for_status(status: int, message: str) -> ApiError:
    """For the errors that aiohttp raises by itself."""
    error = ApiError(next((c for c, s in STATUS.items() if s == status), "bad_request"), message)
    error.status = status
    return error
