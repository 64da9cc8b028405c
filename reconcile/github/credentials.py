"""Who a call is made as. Tokens live in memory only."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

from cachetools import LRUCache, TTLCache
from gidgethub.apps import get_jwt

from reconcile.github.budget import Budget

JWT_REUSE_SECONDS = 300
# GitHub may refuse a token for its first few seconds, and would refuse the next one as long.
YOUNG_TOKEN_SECONDS = 15
SMALL_BATCHES_SECONDS = 600
# Enough pages for an installation of 25,000 repositories.
ANSWERS_KEPT = 250

Mint = Callable[[], Awaitable[tuple[str, float]]]


class Identity:
    """By itself, nobody: for the few things that GitHub tells anyone."""

    def __init__(self, budget: Budget) -> None:
        self.budget, self.clock = budget, budget.clock
        # When the first call was sent that GitHub has not answered, nor any after it.
        self.unanswered_since: float | None = None
        # For each query that GitHub lately found too heavy, a size that it took.
        self.batch_sizes: TTLCache[str, int] = TTLCache(8, SMALL_BATCHES_SECONDS)

    async def authorization(self) -> str | None:
        return None

    def etags_for(self, template: str) -> LRUCache[str, Any] | None:
        return None

    def is_young(self, authorization: str | None) -> bool:
        """Whether this is so new that GitHub may not know it yet."""
        return False

    def note_accepted(self, authorization: str | None) -> None:
        """GitHub knows this, so it is young no more."""

    def discard(self, authorization: str | None) -> None:
        """GitHub has rejected this; do not offer it again."""


class AppIdentity(Identity):
    def __init__(self, budget: Budget, app_id: str, private_key: str) -> None:
        super().__init__(budget)
        self._jwt = lru_cache(1)(lambda period: get_jwt(app_id=app_id, private_key=private_key))

    async def authorization(self) -> str:
        # gidgethub dates it by the machine's clock, and it is dropped if that moves either way.
        return f"Bearer {self._jwt(time.time() // JWT_REUSE_SECONDS)}"


class InstallationIdentity(Identity):
    def __init__(self, budget: Budget, mint: Mint) -> None:
        super().__init__(budget)
        # gidgethub keys its cache by URL alone, so installations must never share one.
        self._etags: dict[str, LRUCache[str, Any]] = defaultdict(lambda: LRUCache(ANSWERS_KEPT))
        self._mint = mint
        self._minting = asyncio.Lock()
        self._authorization = ""
        self._minted_at = self._young_until = self._usable_until = 0.0
        self._wanted_epoch = self._token_epoch = 0

    def etags_for(self, template: str) -> LRUCache[str, Any]:
        """One cache for each route, or single reads would push out the listing's pages."""
        return self._etags[template]

    def require_epoch(self, epoch: int) -> None:
        """A token keeps the permissions it was minted with, so a new grant needs a new token."""
        self._wanted_epoch = max(epoch, self._wanted_epoch)

    def is_young(self, authorization: str | None) -> bool:
        return authorization == self._authorization and self.clock() < self._young_until

    def note_accepted(self, authorization: str | None) -> None:
        if authorization == self._authorization:
            self._young_until = 0

    def discard(self, authorization: str | None) -> None:
        if authorization == self._authorization:
            self._usable_until = 0

    async def authorization(self) -> str:
        async with self._minting:
            # One from the future was minted while the clock ran ahead, so its age is unknown.
            is_usable = self._minted_at <= self.clock() < self._usable_until
            if self._token_epoch != self._wanted_epoch or not is_usable:
                epoch = self._wanted_epoch
                token, expires_at = await self._mint()
                self._authorization, self._token_epoch = f"token {token}", epoch
                now = self._minted_at = self.clock()
                self._young_until = now + YOUNG_TOKEN_SECONDS
                self._usable_until = now + (expires_at - now) * 0.9
            return self._authorization
