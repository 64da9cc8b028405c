"""The proxy that the environment names for an address, read as curl reads it."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies_environment

from yarl import URL

from hookstate.errors import Mistake

_PADDING = " \t\r\n\"'"


def proxy_variable(address: str) -> str:
    return f"{URL(address).scheme.upper()}_PROXY"


def proxy_for(address: str) -> URL | None:
    url, given = URL(address), getproxies_environment()
    text = given.get(url.scheme, "").strip(_PADDING)
    exempt = given.get("no", "").strip(_PADDING).lower().replace(",", " ").split()
    if not text or any(_covers(entry, url) for entry in exempt):
        return None
    with suppress(ValueError):
        proxy = URL(text if "://" in text else f"http://{text}")
        # A password with a bare / or # in it would leave the rest of itself in the path.
        if proxy.scheme in ("http", "https") and proxy.host and str(proxy.relative()) in ("", "/"):
            return proxy
    raise Mistake(
        f"{proxy_variable(address)} is not an HTTP proxy's address: write "
        "http://NAME:PASSWORD@HOST:PORT with the password percent-encoded, "
        f"or add {url.host} to NO_PROXY"
    )


def _covers(entry: str, url: URL) -> bool:
    """An entry of NO_PROXY is `*`, a range of addresses, or a domain with or without a port."""
    with suppress(ValueError):
        return ip_address(url.host or "") in ip_network(entry, strict=False)
    domain = "." + entry.lstrip("*.")
    return entry == "*" or any(f".{url.host}{end}".endswith(domain) for end in ("", f":{url.port}"))
