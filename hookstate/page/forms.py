"""Reading a form, and telling whether it came from this page."""

import hmac
import secrets
from urllib.parse import parse_qsl

from aiohttp import web

from hookstate.api.routing import read_whole

TOKEN_COOKIE = "hookstate_form"


async def read_form(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await read_whole(request, "form")).decode(errors="replace")))


async def is_cross_site(request: web.Request) -> bool:
    """SameSite lets another port or subdomain through, and does not guard signing in.

    A browser always sends one of these headers with a POST; a client with neither is no browser.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    if origin := request.headers.get("Origin"):
        return origin.partition("://")[2] != request.host and not await _has_token(request)
    return False


def token_for(request: web.Request) -> str:
    """Over plain HTTP a browser sends no Sec-Fetch-Site, and a proxy may have changed Host.

    Then only a token that the form shares with a cookie shows that the form is ours.
    """
    if "Sec-Fetch-Site" in request.headers:
        return ""
    return request.cookies.get(TOKEN_COOKIE) or secrets.token_hex(16)


async def _has_token(request: web.Request) -> bool:
    kept, sent = request.cookies.get(TOKEN_COOKIE, ""), (await read_form(request)).get("token", "")
    return bool(kept) and (kept + sent).isascii() and hmac.compare_digest(kept, sent)
