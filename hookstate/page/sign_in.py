"""Who is looking at the page.

The cookie holds a signed pass, not the key: browsers send cookies to every port of a host, and a
pass that strays opens this page for a few hours and the API never.
"""

import hmac
import re

from aiohttp import web

from hookstate.api.errors import ApiError
from hookstate.api.keyring import Keyring
from store.database import Store
from store.tables.tenants import Key

COOKIE = "hookstate_pass"
PASS_SECONDS = 12 * 3600

_PASS = re.compile(r"(key_\w+)\.(\d{1,12})\.([0-9a-f]{64})", re.ASCII)


class Sessions:
    def __init__(self, store: Store, keyring: Keyring, shared_secret: str) -> None:
        """Every replica has `shared_secret`, so a pass from one is good at all."""
        self._store, self._keyring, self._secret = store, keyring, shared_secret

    async def visitor(self, request: web.Request) -> Key:
        if request.headers.get("Authorization", "").lower().startswith("bearer"):
            return await self._reader(request.headers["Authorization"])
        if shown := _PASS.fullmatch(request.cookies.get(COOKIE, "")):
            key_id, expires_at, signature = shown.groups()
            key = await self._store.read(lambda db: db.get(Key, key_id))
            if (
                key is not None
                and key.revoked_at is None
                and self._store.clock() < int(expires_at)
                and hmac.compare_digest(signature, self._signature(key, int(expires_at)))
            ):
                return key
        # Not having signed in yet is no mistake, so the form comes with no message.
        raise ApiError("unauthorized", "")

    async def sign_in(self, request: web.Request, secret: str, response: web.Response) -> None:
        key = await self._reader(f"Bearer {secret}")
        expires_at = int(self._store.clock()) + PASS_SECONDS
        response.set_cookie(
            COOKIE,
            f"{key.id}.{expires_at}.{self._signature(key, expires_at)}",
            max_age=PASS_SECONDS,
            httponly=True,
            samesite="Strict",
            secure=_is_behind_https(request),
        )

    async def _reader(self, authorization: str) -> Key:
        key, _ = await self._keyring.admit(authorization, None, "git.read")
        return key

    def _signature(self, key: Key, expires_at: int) -> str:
        # Both go into the signing key, so neither a backup nor the secret alone makes a pass.
        signing_key = f"status page {key.hash} {self._secret}".encode(errors="replace")
        return hmac.digest(signing_key, f"{key.id}.{expires_at}".encode(), "sha256").hex()


def is_cross_site(request: web.Request) -> bool:
    """SameSite lets another port or subdomain through, and does not guard signing in.

    A browser always sends one of these headers with a POST; a client with neither is no browser.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    if origin := request.headers.get("Origin"):
        return origin.partition("://")[2] != request.host
    return False


def _is_behind_https(request: web.Request) -> bool:
    hints = (request.headers.get(name, "") for name in ("X-Forwarded-Proto", "Origin"))
    return any(hint.lower().startswith("https") for hint in hints)
