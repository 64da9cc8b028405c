"""Who is looking at the page.

The cookie holds a signed session, not the key: browsers send cookies to every port of a host, and
a session that strays opens this page for a few hours and the API never.
"""

import hmac
import re
import secrets
from typing import NamedTuple

from aiohttp import web

from hookstate.api.errors import ApiError
from hookstate.api.keyring import Keyring
from store.database import Store
from store.tables.tenants import Key
from store.tenants import keys, sessions

COOKIE = "hookstate_session"
SESSION_SECONDS = 12 * 3600
# With no path, a browser scopes the cookie to the folder of /sign-in: a proxy's prefix, if any.
_NO_PATH = ""

_COOKIE_VALUE = re.compile(r"(key_\w+)\.([0-9a-f]{32})\.(\d{1,12})\.([0-9a-f]{64})", re.ASCII)


class Session(NamedTuple):
    key: Key
    id: str
    expires_at: int


class Sessions:
    def __init__(self, store: Store, keyring: Keyring, shared_secret: str) -> None:
        """Every replica has `shared_secret`, so a cookie from one is good at all."""
        self._store, self._keyring, self._secret = store, keyring, shared_secret

    async def key_of(self, request: web.Request) -> Key:
        if request.headers.get("Authorization", "").lower().startswith("bearer"):
            return await self._admit(request.headers["Authorization"])
        if session := await self._session_of(request):
            self._keyring.note_use(session.key)
            return session.key
        # Not having signed in yet is no mistake, so the form comes with no message.
        raise ApiError("unauthorized", "")

    async def sign_in(self, request: web.Request, secret: str, response: web.Response) -> None:
        key = await self._admit(f"Bearer {secret}")
        session = Session(key, secrets.token_hex(16), int(self._store.clock()) + SESSION_SECONDS)
        response.set_cookie(
            COOKIE,
            f"{key.id}.{session.id}.{session.expires_at}.{self._signature(session)}",
            max_age=SESSION_SECONDS,
            path=_NO_PATH,
            httponly=True,
            samesite="Strict",
            secure=_is_behind_https(request),
        )

    async def sign_out(self, request: web.Request, response: web.Response) -> None:
        if session := await self._session_of(request):
            await self._store.write(sessions.end, session.id, session.expires_at)
        response.del_cookie(COOKIE, path=_NO_PATH)

    async def _admit(self, authorization: str) -> Key:
        key, _ = await self._keyring.admit(authorization, None, "git.read")
        return key

    async def _session_of(self, request: web.Request) -> Session | None:
        cookie = _COOKIE_VALUE.fullmatch(request.cookies.get(COOKIE, ""))
        if cookie is None:
            return None
        key_id, session_id, expires_at, signature = cookie.groups()
        key = await self._store.read(keys.valid_by_id, key_id)
        if key is None:
            return None
        session = Session(key, session_id, int(expires_at))
        is_valid = (
            hmac.compare_digest(signature, self._signature(session))
            and self._store.clock() < session.expires_at
            and not await self._store.read(sessions.has_ended, session.id)
        )
        return session if is_valid else None

    def _signature(self, session: Session) -> str:
        # It takes the key's stored hash and the secret, so a leak of only one forges no cookie.
        signing_key = f"status page {session.key.hash} {self._secret}".encode(errors="replace")
        message = f"{session.id}.{session.expires_at}".encode()
        return hmac.digest(signing_key, message, "sha256").hex()


def _is_behind_https(request: web.Request) -> bool:
    hints = (request.headers.get(name, "") for name in ("X-Forwarded-Proto", "Origin"))
    return any(hint.lower().startswith("https") for hint in hints)
