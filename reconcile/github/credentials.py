"""Who a call is made as. Tokens live in memory only."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from cachetools import LRUCache, TTLCache, cached
from gidgethub.apps import get_jwt

from reconcile.github.budget import Budget
from store.vocabulary import Clock

JWT_REUSE_SECONDS = 300
SMALL_BATCHES_SECONDS = 600
# Enough pages for an installation of 25,000 repositories.
ANSWERS_KEPT = 250

Mint = Callable[[], Awaitable[tuple[str, float]]]


class Identity:
    """By itself, nobody: for the few things that GitHub tells anyone."""

    def __init__(self, installation_id: int, clock: Clock) -> None:
        self.clock, self.budget = clock, Budget(installation_id, clock)
        # When the first call was sent that GitHub has not answered, nor any after it.
        self.unanswered_since: float | None = None
        # For each query that GitHub lately found too heavy, a size that it took.
        self.batch_sizes: TTLCache[str, int] = TTLCache(8, SMALL_BATCHES_SECONDS)

    async def authorization(self) -> str | None:
        return None

    def etags_for(self, template: str) -> LRUCache[str, Any] | None:
        return None

    def discard(self, authorization: str | None) -> None:
        """GitHub has rejected this; do not offer it again."""


class AppIdentity(Identity):
    def __init__(self, app_id: str, private_key: str, clock: Clock) -> None:
        super().__init__(0, clock)
        sign = partial(get_jwt, app_id=app_id, private_key=private_key)
        # gidgethub dates it by the machine's clock, so it ages by that one.
        self._jwt = cached(TTLCache[Any, str](1, JWT_REUSE_SECONDS, timer=time.time))(sign)

    async def authorization(self) -> str:
        return f"Bearer {self._jwt()}"


class InstallationIdentity(Identity):
    def __init__(self, installation_id: int, mint: Mint, clock: Clock) -> None:
        super().__init__(installation_id, clock)
        # gidgethub keys its cache by URL alone, so installations must never share one.
        self._etags: dict[str, LRUCache[str, Any]] = defaultdict(lambda: LRUCache(ANSWERS_KEPT))
        self._mint = mint
        self._minting = asyncio.Lock()
        self._token = ""
        self._usable_until = 0.0
        self._wanted_epoch = self._token_epoch = 0

    def etags_for(self, template: str) -> LRUCache[str, Any]:
        """One cache for each route, or single reads would push out the listing's pages."""
        return self._etags[template]

    def require_epoch(self, epoch: int) -> None:
        """A token keeps the permissions it was minted with, so a new grant needs a new token."""
        self._wanted_epoch = max(epoch, self._wanted_epoch)

    def discard(self, authorization: str | None) -> None:
        if authorization == f"token {self._token}":
            self._usable_until = 0

    async def authorization(self) -> str:
        async with self._minting:
            if self._token_epoch != self._wanted_epoch or self.clock() >= self._usable_until:
                epoch = self._wanted_epoch
                self._token, expires_at = await self._mint()
                self._token_epoch = epoch
                self._usable_until = self.clock() + (expires_at - self.clock()) * 0.9
            return f"token {self._token}"
