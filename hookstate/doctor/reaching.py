"""Why GitHub did not tell who the App is, and what mends it. Pure."""

from hookstate.doctor.checks import Check
from reconcile.github.failures import (
    GitHubError,
    Obstacle,
    Refused,
    TokenRejected,
    UnexpectedShape,
    Unreachable,
    Wait,
)

_ADDRESS = (
    "Set HOOKSTATE_GITHUB_API_URL to the API's own address: https://api.github.com, "
    "https://api.NAME.ghe.com, or https://HOST/api/v3 for Enterprise Server."
)
_OR_PROXY = "If only a proxy reaches GitHub from here, set {proxy}."
_FIXES: dict[Obstacle, str] = {
    "unknown_host": f"Check the host's name in HOOKSTATE_GITHUB_API_URL, and the DNS. {_OR_PROXY}",
    "no_connection": f"Check the host and port in HOOKSTATE_GITHUB_API_URL. {_OR_PROXY}",
    "no_answer": f"Check for a firewall, and for http:// where https:// is meant. {_OR_PROXY}",
    "untrusted_certificate": (
        "If a private CA issued it, or a proxy inspects TLS, set SSL_CERT_FILE in the environment "
        "to a PEM file with that CA's certificate. Otherwise install the system's CA certificates."
    ),
    "wrong_certificate": "In HOOKSTATE_GITHUB_API_URL, use a host that the certificate names.",
    "expired_certificate": "Check this machine's date; if it is right, renew the certificate.",
    "no_tls": "Check the scheme and port in HOOKSTATE_GITHUB_API_URL: that port may speak HTTP.",
    "no_proxy": "Check the scheme, host and port in {proxy}, or add GitHub's host to NO_PROXY.",
    "proxy_login": "Write {proxy} as http://NAME:PASSWORD@HOST:PORT, the password percent-encoded.",
    "proxy_refusal": "Have the proxy in {proxy} let GitHub's host through, or add it to NO_PROXY.",
    "redirect": _ADDRESS,
    "not_github": f"{_ADDRESS} If it is that already, a proxy in between is answering.",
}


def cause_of(failure: GitHubError, api_url: str, proxy_variable: str, clock: Check) -> Check:
    if isinstance(failure, TokenRejected) or _is_refused(failure, "credentials"):
        return Check("App key", "fail", str(failure), _key_fix(failure, clock))
    if isinstance(failure, Unreachable):
        fix = _FIXES[failure.obstacle].format(proxy=proxy_variable)
    elif isinstance(failure, UnexpectedShape) or _is_refused(failure, "not_found"):
        # Every App's key is answered at GET /app, so this is some other address.
        fix = _ADDRESS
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
