"""The page's addresses. All are relative, so that they stay under whatever prefix a proxy adds."""

from urllib.parse import quote, unquote, urlencode

from aiohttp import web


def address(path: str, **query: object) -> str:
    """From the page's root. Parameters with no value are left out, and lists get commas."""
    given = {
        name: ",".join(value) if isinstance(value, list) else value
        for name, value in query.items()
        if value
    }
    return quote(path) + (f"?{urlencode(given, safe=',/')}" if given else "")


def of_repository(name: str, pull_request: int | None = None) -> str:
    return address(f"repositories/{name}" + (f"/pulls/{pull_request}" if pull_request else ""))


def root(request: web.Request) -> str:
    """The way from the address that was asked for to the page's root."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def asked_for(request: web.Request) -> str:
    return request.rel_url.raw_path_qs.lstrip("/")


def within_page(given: str) -> str:
    """`given` if it stays below the root when it is put after it, or else the root itself."""
    path = unquote(given.partition("?")[0])
    climbs = ".." in path.replace("\\", "/").split("/")
    return given if given.isascii() and given.isprintable() and not climbs else ""
