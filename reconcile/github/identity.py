"""Who a call is made as, and what this process has learned from that one's calls."""

from collections import defaultdict
from typing import Any

from cachetools import LRUCache, TTLCache

from reconcile.github.budget import Budget
from reconcile.github.credentials import Credential, InstallationToken

SMALL_BATCHES_SECONDS = 600
# Enough pages for an installation of 25,000 repositories.
ANSWERS_KEPT = 250


class Identity:
    def __init__(self, credential: Credential, budget: Budget) -> None:
        self.credential, self.budget = credential, budget
        # When the first call was sent that GitHub has not answered, nor any after it.
        self.unanswered_since: float | None = None
        # For each query that GitHub lately found too heavy, a size that it took.
        self.batch_sizes: TTLCache[str, int] = TTLCache(8, SMALL_BATCHES_SECONDS)
        # gidgethub keys its cache by URL alone, so installations must never share one.
        self._etags: dict[str, LRUCache[str, Any]] = defaultdict(lambda: LRUCache(ANSWERS_KEPT))

    def etags_for(self, template: str) -> LRUCache[str, Any] | None:
        """One cache for each route, or single reads would push out the listing's pages."""
        return self._etags[template] if isinstance(self.credential, InstallationToken) else None
