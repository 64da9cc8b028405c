"""Why GitHub did not tell who the App is, and what mends it."""

from hookstate.doctor.checks import Check
from hookstate.obstacles import WRONG_ADDRESS, fix_for
from reconcile.github.failures import (
    GitHubError,
    Refused,
    TokenRejected,
    UnexpectedShape,
    Unreachable,
    Wait,
)


def cause_of(failure: GitHubError, api_url: str, clock: Check) -> Check:
    if isinstance(failure, TokenRejected) or _is_refused(failure, "credentials"):
        return Check("App key", "fail", str(failure), _key_fix(failure, clock))
    if isinstance(failure, Unreachable):
        fix = fix_for(failure.obstacle, api_url)
    elif isinstance(failure, UnexpectedShape) or _is_refused(failure, "not_found"):
        # Every App's key is answered at GET /app, so this is some other address.
        fix = WRONG_ADDRESS
    elif isinstance(failure, Refused):
        fix = "That is GitHub's own reason. Put it right there, then try again."
    elif isinstance(failure, Wait):
        fix = "Try again later; `hookstate status` says until when GitHub is limiting."
    else:
        fix = "GitHub, or a proxy before it, is failing. Try again later."
    return Check("GitHub", "fail", f"{api_url}: {failure}", fix)


def _is_refused(failure: GitHubError, reason: str) -> bool:
    return isinstance(failure, Refused) and failure.reason == reason


def _key_fix(failure: GitHubError, clock: Check) -> str:
    if isinstance(failure, TokenRejected) or clock.status == "fail":
        return "Set the clock first: GitHub refuses a JWT with the wrong time, whatever the key."
    return (
        "Check that HOOKSTATE_APP_ID and the private key belong to one App on this GitHub, "
        "and that the key is still listed in the App's settings."
    )
