"""What may stand between us and GitHub: proxies, certificates and addresses that are not ours."""

import re
import ssl

import aiohttp
from yarl import URL

from reconcile.github.failures import Obstacle, Unreachable

# OpenSSL's X509_V_ERR codes. Any other means that the issuer is not trusted.
_CERTIFICATE_FAULTS: dict[int, Obstacle] = {
    9: "expired_certificate",
    10: "expired_certificate",
    62: "wrong_certificate",
    64: "wrong_certificate",
}
_NEXT_PAGE = re.compile(r'<[^>?]*\?([^>]*)>;\s*rel="next"')
_REPOSITORY_PATH = re.compile("/(repos|repositories)/.*")


def open_session(api_url: str, proxy: URL | None, timeout: float) -> aiohttp.ClientSession:
    """Not with aiohttp's `trust_env`, which also sends GitHub the logins in ~/.netrc."""
    trust = _tls_context() if api_url.startswith("https:") else True
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=trust),
        timeout=aiohttp.ClientTimeout(total=timeout),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=proxy,
    )


def _tls_context() -> ssl.SSLContext:
    """aiohttp's own is made on import, whatever SSL_CERT_FILE has become since."""
    context = ssl.create_default_context()
    # Python's strict mode refuses many a private CA that curl and git take, such as one with no
    # key usage. The chain, the dates and the host are checked without it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def unreachable(error: aiohttp.ClientError | TimeoutError) -> Unreachable:
    """In our own words: aiohttp's can hold a request's headers or the proxy's password."""
    obstacle: Obstacle
    match error:
        case TimeoutError():
            return Unreachable("GitHub did not answer in time", "no_answer")
        case aiohttp.ClientHttpProxyError(status=status):
            obstacle = "proxy_login" if status == 407 else "proxy_refusal"
            why = f"the proxy answered {status}"
        case aiohttp.ClientProxyConnectionError():
            obstacle, why = "no_proxy", "the proxy takes no connection"
        case aiohttp.ClientConnectorCertificateError(
            certificate_error=ssl.SSLCertVerificationError() as fault
        ):
            obstacle = _CERTIFICATE_FAULTS.get(fault.verify_code, "untrusted_certificate")
            why = f"the certificate of {error.host} is not accepted ({fault.verify_message})"
        case aiohttp.ClientSSLError():
            obstacle, why = "no_tls", f"{error.host}:{error.port} made no TLS connection"
        case aiohttp.ClientConnectorDNSError():
            obstacle, why = "unknown_host", f"no address is known for {error.host}"
        case aiohttp.ClientConnectorError():
            obstacle, why = "no_connection", f"{error.host}:{error.port} takes no connection"
        case _:
            obstacle, why = "no_answer", f"the connection broke ({type(error).__name__})"
    return Unreachable(f"GitHub could not be reached: {why}", obstacle)


def next_page(url: str, link_header: str) -> str | None:
    """Behind a reverse proxy, GitHub's link names its public host. Only the query is taken."""
    found = _NEXT_PAGE.search(link_header)
    return found and f"{url.partition('?')[0]}?{found[1]}"


def moved_to(location: str, api_url: str) -> str | None:
    """Our own address for what was renamed. GitHub's API redirects for nothing else."""
    found = _REPOSITORY_PATH.search(location)
    return found and api_url + found[0]


def origin_of(location: str) -> str:
    """Without the path and query, which on a sign-in page can hold a secret."""
    found = re.match(r"(https?://)([^/?#]*@)?([\w.:\[\]-]{1,260})", location, re.ASCII)
    return found[1] + found[3] if found else "another page"
