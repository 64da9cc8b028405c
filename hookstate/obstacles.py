"""What mends each thing that can stand between hookstate and GitHub."""

import os
import ssl

import aiohttp

from hookstate.errors import Mistake
from hookstate.proxy import proxy_for, proxy_variable
from reconcile.github.failures import Obstacle, Unreachable, classify
from reconcile.github.network import open_session, unreachable

PATIENCE_SECONDS = 15

WRONG_ADDRESS = (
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
    "redirect": WRONG_ADDRESS,
    "not_github": f"{WRONG_ADDRESS} If it is that already, a proxy in between is answering.",
}


def fix_for(obstacle: Obstacle, api_url: str) -> str:
    if obstacle == "untrusted_certificate" and (path := os.environ.get("SSL_CERT_FILE")):
        try:
            # OpenSSL passes over a file that it cannot use, without a word.
            ssl.create_default_context(cafile=path)
        except OSError:
            return f"SSL_CERT_FILE names {path!r}, which is not a PEM file that can be read."
        return (
            f"Add the certificate of the CA that issued it to {path!r}, which SSL_CERT_FILE names."
        )
    return _FIXES[obstacle].format(proxy=proxy_variable(api_url))


async def require_reachable(api_url: str) -> None:
    """With no credentials GitHub refuses this call, which shows well enough that it is there."""
    failure: Exception | None
    try:
        async with (
            open_session(api_url, proxy_for(api_url), PATIENCE_SECONDS) as session,
            session.get(f"{api_url}/app", allow_redirects=False) as answer,
        ):
            status, body = answer.status, await answer.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        failure = unreachable(error)
    else:
        failure = classify(status, {}, body, graphql=False, as_app=True, now=0)
        if status < 400:
            failure = Unreachable(
                f"something other than GitHub's API answered {status}", "not_github"
            )
    if isinstance(failure, Unreachable):
        raise Mistake(f"{api_url}: {failure}. {fix_for(failure.obstacle, api_url)}")
