"""The one place that decides what a bad answer from GitHub means."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

SECONDARY_WAIT_SECONDS = 60
# An installation token or a JWT, which a proxy's error may quote back.
_CREDENTIAL = re.compile(r"\b(ghs_|eyJ)[\w.-]+")

RefusalReason = Literal[
    "credentials", "suspended", "uninstalled", "plan", "forbidden", "not_found", "other"
]


class GitHubError(Exception):
    """Its message is fit for logs, stored state and pages."""


class Wait(GitHubError):
    """A limit was reached. Nothing is wrong, but nothing may be asked before `until`."""

    def __init__(
        self, message: str, until: float, *, is_secondary: bool = False, is_pacing: bool = False
    ) -> None:
        super().__init__(message)
        # Pacing is hookstate keeping below the limits of a minute; GitHub has refused nothing.
        self.until, self.is_secondary, self.is_pacing = until, is_secondary, is_pacing


class Transient(GitHubError):
    """The same request may well succeed."""


class TokenRejected(Transient):
    """A new installation token may succeed."""


class UnexpectedShape(Transient):
    """The answer is JSON, but not what GitHub describes."""


class TooHeavy(Transient):
    """A smaller query may succeed."""


class Refused(GitHubError):
    """Asking again will not help."""

    def __init__(self, message: str, reason: RefusalReason) -> None:
        super().__init__(message)
        self.reason = reason


class UnknownField(Refused):
    """This GitHub's schema lacks something in the query, so none of it was run."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "other")


class GraphQLError(msgspec.Struct):
    message: str = ""
    type: str | None = None
    path: list[str | int] | None = None


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: list[GraphQLError] | None = None


def classify(
    status: int,
    headers: Mapping[str, str],
    body: bytes,
    *,
    graphql: bool,
    as_app: bool,
    now: float,
    strikes: int = 0,
) -> GitHubError | None:
    """None for an answer to use. `strikes` counts the secondary limits met in a row."""
    if status == 304 or (200 <= status < 300 and not graphql):
        return None
    complaint = _complaint(body)
    kinds = {error.type for error in complaint.errors or ()}
    said = " ".join([complaint.message, *(error.message for error in complaint.errors or ())])
    message = f"GitHub answered {status}: {_excerpt(said)}".rstrip(": ")
    said = said.lower()

    is_spent = headers.get("x-ratelimit-remaining") == "0"
    says_limit = bool(kinds & {"RATE_LIMITED", "RATE_LIMIT"} or re.search("rate limit|abuse", said))
    is_limited_403 = status == 403 and (says_limit or is_spent or "retry-after" in headers)
    if status == 429 or is_limited_403 or (status == 200 and says_limit):
        return _wait(message, headers, now, strikes, is_spent=is_spent)
    is_heavy = kinds & {"RESOURCE_LIMITS_EXCEEDED", "MAX_NODE_LIMIT_EXCEEDED"} or "timeout" in said
    if graphql and (status in (502, 504) or is_heavy):
        return TooHeavy(message)
    if graphql and "doesn't exist on type" in said:
        return UnknownField(message)
    if 200 <= status < 300:
        return None
    if status == 401:
        return Refused(message, "credentials") if as_app else TokenRejected(message)
    if status == 404 and as_app and "integration not found" in said:
        return Refused(message, "credentials")
    if status == 403 and "suspended" in said:
        return Refused(message, "suspended")
    if status == 403:
        return Refused(message, "plan" if is_about_plan(said) else "forbidden")
    if status == 404:
        return Refused(message, "not_found")
    return (
        Refused(message, "other") if 400 <= status < 500 and status != 408 else Transient(message)
    )


def is_about_plan(message: str) -> bool:
    """Only the wording tells a feature that the plan lacks from a missing permission."""
    return "upgrade to github" in message.lower()


def first_message(errors: Sequence[GraphQLError]) -> str:
    return _excerpt(errors[0].message) if errors else "no reason given"


def _excerpt(text: str) -> str:
    return "".join(filter(str.isprintable, _CREDENTIAL.sub("[credential]", text.strip()[:200])))


def _wait(
    message: str, headers: Mapping[str, str], now: float, strikes: int, *, is_spent: bool
) -> Wait:
    retry_after, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    if retry_after.isdecimal():
        return Wait(message, now + max(1, int(retry_after)), is_secondary=True)
    if is_spent and reset.isdecimal():
        return Wait(message, max(now + 1, int(reset)))
    return Wait(message, now + SECONDARY_WAIT_SECONDS * 2 ** min(strikes, 4), is_secondary=True)


def _complaint(body: bytes) -> _Complaint:
    try:
        return msgspec.json.decode(body, type=_Complaint)
    except (ValueError, RecursionError):
        return _Complaint()
