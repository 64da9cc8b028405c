"""What a call is authorized with. Tokens live in memory only."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache

import jwt

from store.vocabulary import Clock

# GitHub takes one that expires within ten minutes, and its clock may differ from ours either way.
JWT_BACKDATE_SECONDS, JWT_LIFE_SECONDS, JWT_REUSE_SECONDS = 60, 540, 300
# GitHub may refuse a token for its first few seconds, and would refuse the next one as long.
YOUNG_TOKEN_SECONDS = 15

# From an installation's id to a new token and when it expires.
type Mint = Callable[[int], Awaitable[tuple[str, float]]]


class Credential:
    """By itself, none: for the few things that GitHub tells anyone."""

    async def authorization(self) -> str | None:
        return None

    def is_young(self, authorization: str | None) -> bool:
        """Whether this is so new that GitHub may not know it yet."""
        return False

    def note_accepted(self, authorization: str | None) -> None:
        """GitHub knows this, so it is young no more."""

    def discard(self, authorization: str | None) -> None:
        """GitHub has rejected this; do not offer it again."""


class AppJwt(Credential):
    def __init__(self, app_id: str, private_key: str) -> None:
        self._jwt = lru_cache(1)(lambda period: _signed_jwt(app_id, private_key))

    async def authorization(self) -> str:
        # It is dated by the machine's clock, and it is dropped if that moves either way.
        return f"Bearer {self._jwt(time.time() // JWT_REUSE_SECONDS)}"


def _signed_jwt(app_id: str, private_key: str) -> str:
    now = int(time.time())
    claims = {"iss": app_id, "iat": now - JWT_BACKDATE_SECONDS, "exp": now + JWT_LIFE_SECONDS}
    return jwt.encode(claims, _signing_key(private_key), "RS256")


@lru_cache(1)
def _signing_key(private_key: str) -> jwt.Key:
    """Loading stops the event loop for 40 ms, and gidgethub's `get_jwt` would do it each time."""
    return jwt.Key.load(private_key, "RS256")


class InstallationToken(Credential):
    def __init__(self, installation_id: int, mint: Mint, clock: Clock) -> None:
        self._installation_id, self._mint, self._clock = installation_id, mint, clock
        self._minting = asyncio.Lock()
        self._authorization = ""
        self._minted_at = self._young_until = self._usable_until = 0.0
        self._wanted_epoch = self._token_epoch = 0

    def require_epoch(self, epoch: int) -> None:
        """A token keeps the permissions it was minted with, so a new grant needs a new token."""
        self._wanted_epoch = max(epoch, self._wanted_epoch)

    def is_young(self, authorization: str | None) -> bool:
        return authorization == self._authorization and self._clock() < self._young_until

    def note_accepted(self, authorization: str | None) -> None:
        if authorization == self._authorization:
            self._young_until = 0

    def discard(self, authorization: str | None) -> None:
        if authorization == self._authorization:
            self._usable_until = 0

    async def authorization(self) -> str:
        async with self._minting:
            # One from the future was minted while the clock ran ahead, so its age is unknown.
            is_usable = self._minted_at <= self._clock() < self._usable_until
            if self._token_epoch != self._wanted_epoch or not is_usable:
                epoch = self._wanted_epoch
                token, expires_at = await self._mint(self._installation_id)
                self._authorization, self._token_epoch = f"token {token}", epoch
                now = self._minted_at = self._clock()
                self._young_until = now + YOUNG_TOKEN_SECONDS
                self._usable_until = now + (expires_at - now) * 0.9
            return self._authorization
