"""The one place that decides what a bad answer from GitHub means."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from store.vocabulary import HOUR

SECONDARY_WAIT_SECONDS = 60
# No limit lasts longer than the hour, on a clock that may be some minutes ahead of ours.
LONGEST_WAIT_SECONDS = HOUR + 300
LONGEST_REASON = 400
# An installation token or a JWT, which a proxy's error may quote back.
_CREDENTIAL = re.compile(r"\b(ghs_|eyJ)[\w.-]+")
_LIMIT = re.compile("rate limit|abuse detection")
_TIMED_OUT = re.compile("something went wrong while executing your query|timeout")
_NOT_IN_SCHEMA = re.compile("doesn't exist on type|doesn't accept argument|no such type")
_HEAVY = {"RESOURCE_LIMITS_EXCEEDED", "MAX_NODE_LIMIT_EXCEEDED"}

# "forbidden" is a permission that the App lacks. An IP allow list and the like are "other".
RefusalReason = Literal[
    "credentials", "suspended", "uninstalled", "plan", "forbidden", "not_found", "other"
]
Obstacle = Literal[
    "unknown_host",
    "no_connection",
    "no_answer",
    "untrusted_certificate",
    "wrong_certificate",
    "expired_certificate",
    "no_tls",
    "no_proxy",
    "proxy_login",
    "proxy_refusal",
    "redirect",
    "not_github",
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
    """The token is too young or too old, or the JWT was dated by a wrong clock."""


class Unreachable(Transient):
    """The call did not get to GitHub's API, or its answer did not get back."""

    def __init__(self, message: str, obstacle: Obstacle) -> None:
        super().__init__(message)
        self.obstacle = obstacle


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


class _ErrorBody(msgspec.Struct):
    message: str | None = None
    # REST gives text here too.
    errors: list[GraphQLError | str] | str | None = None
    data: msgspec.Raw = msgspec.Raw(b"null")

    @property
    def reasons(self) -> list[GraphQLError]:
        listed = self.errors if isinstance(self.errors, list) else [self.errors]
        given = filter(None, [self.message, *listed])
        return [GraphQLError(each) if isinstance(each, str) else each for each in given]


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
    parsed = _error_body(body)
    reasons = parsed.reasons
    kinds = {each.type for each in reasons}
    message = f"GitHub answered {status}: {_excerpt(reasons)}".rstrip(": ")
    # An error with a type may quote a user's text, such as a file named "rate limit".
    said = " ".join(each.message for each in reasons if each.type is None).lower()

    is_spent = headers.get("x-ratelimit-remaining") == "0"
    says_limit = bool(kinds & {"RATE_LIMITED", "RATE_LIMIT"} or _LIMIT.search(said))
    is_limited_403 = status == 403 and (says_limit or is_spent or "retry-after" in headers)
    if status == 429 or is_limited_403 or (status == 200 and says_limit):
        return _wait(message, headers, now, strikes, is_spent=is_spent)
    if graphql and (status in (502, 504) or kinds & _HEAVY):
        return TooHeavy(message)
    if 200 <= status < 300:
        has_data = bytes(memoryview(parsed.data)[:1]) == b"{"
        # An allow list refuses each node by itself. Of all of them, that is no passing fault.
        if any("ip allow list" in each.message.lower() for each in reasons):
            has_data = bytes(parsed.data).count(b"{") > 1
        return _failed_query(reasons, message, said, has_data=has_data)
    if not 400 <= status < 500 or status == 408:
        return Transient(message)
    if status == 407:
        return Unreachable("the proxy wants a name and password, or others (407)", "proxy_login")
    if not reasons:
        # GitHub always says why. A proxy's 404 must not pass for "it is gone".
        return Unreachable(f"something other than GitHub's API answered {status}", "not_github")
    if status == 401 and (not as_app or "claim (" in said):
        return TokenRejected(message)
    return Refused(message, _refusal_reason(status, said, as_app=as_app))


def _failed_query(
    errors: Sequence[GraphQLError], message: str, said: str, *, has_data: bool
) -> GitHubError | None:
    is_whole_query = not has_data or any(not (error.path or error.type) for error in errors)
    if is_whole_query and _TIMED_OUT.search(said):
        return TooHeavy(message)
    if has_data:
        return None
    if _NOT_IN_SCHEMA.search(said):
        return UnknownField(message)
    if any(error.type == "FORBIDDEN" for error in errors):
        return Refused(message, "other")
    return Transient(f"GitHub's GraphQL gave no data: {first_message(errors)}")


def _refusal_reason(status: int, said: str, *, as_app: bool) -> RefusalReason:
    if status == 401 or (as_app and "integration not found" in said):
        return "credentials"
    if status == 403 and "suspended" in said:
        return "suspended"
    if status == 403 and is_about_plan(said):
        return "plan"
    if status == 403 and is_about_permission(said):
        return "forbidden"
    return "not_found" if status == 404 else "other"


def is_about_plan(message: str) -> bool:
    """Only the wording tells a feature that the plan lacks from a missing permission."""
    return "upgrade to github" in message.lower()


def is_about_permission(message: str) -> bool:
    return "not accessible by integration" in message.lower()


def reason_in(body: bytes) -> str:
    """What an error's body says, fit to show. Empty if it is not GitHub's."""
    return _excerpt(_error_body(body).reasons)


def first_message(errors: Sequence[GraphQLError]) -> str:
    return _excerpt(errors[:1]) or "no reason given"


def whole_number(header: str | None) -> int | None:
    return int(header) if header and header.isdecimal() and len(header) < 16 else None


def _excerpt(reasons: Sequence[GraphQLError]) -> str:
    text = " ".join(dict.fromkeys(each.message for each in reasons)).replace("\n", " ").strip()
    return "".join(filter(str.isprintable, _CREDENTIAL.sub("[credential]", text[:LONGEST_REASON])))


def _wait(
    message: str, headers: Mapping[str, str], now: float, strikes: int, *, is_spent: bool
) -> Wait:
    if (seconds := whole_number(headers.get("retry-after"))) is not None:
        return Wait(message, now + min(max(1, seconds), LONGEST_WAIT_SECONDS), is_secondary=True)
    if is_spent and (reset := whole_number(headers.get("x-ratelimit-reset"))):
        return Wait(message, min(max(now + 1, reset), now + LONGEST_WAIT_SECONDS))
    return Wait(message, now + SECONDARY_WAIT_SECONDS * 2 ** min(strikes, 4), is_secondary=True)


def _error_body(body: bytes) -> _ErrorBody:
    try:
        return msgspec.json.decode(body, type=_ErrorBody)
    except ValueError, RecursionError:
        return _ErrorBody()
