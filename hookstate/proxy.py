"""The proxy that the environment names for an address, read as curl reads it."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network

from yarl import URL

from hookstate.errors import Mistake

_PADDING = " \t\r\n\"'"


def proxy_variable(address: str) -> str:
    return f"{URL(address).scheme.upper()}_PROXY"


def proxy_for(address: str) -> URL | None:
    url, text = URL(address), _variable(proxy_variable(address))
    exempt = re.findall(r"[^\s,;|\"']+", _variable("NO_PROXY").lower())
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


def _variable(name: str) -> str:
    """In either case. An empty one, as a Compose file often leaves, does not hide the other."""
    return os.environ.get(name.lower(), "").strip(_PADDING) or os.environ.get(name, "").strip(
        _PADDING
    )


def _covers(entry: str, url: URL) -> bool:
    """An entry of NO_PROXY is a range of addresses, or a domain or pattern, perhaps with a port."""
    host, entry = url.host or "", re.sub(r"^https?://|[][]|[./]+$", "", entry)
    with suppress(ValueError):
        if ip_address(host) in ip_network(entry, strict=False):
            return True
    domain = entry.removeprefix("*.").lstrip(".")
    # A pattern has no subdomains: `10.*` must not cover 192.168.10.1.
    patterns = [domain] if "*" in domain else [domain, f"*.{domain}"]
    return any(
        fnmatchcase(name, pattern) for name in (host, f"{host}:{url.port}") for pattern in patterns
    )
