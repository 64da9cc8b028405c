"""How often a factory may have GitHub called."""

import math

from msgspec import Struct

from store.db.transaction import Transaction
from store.queries.factories import find

RATE_WINDOW_SECONDS = 60
# Between replicas.
CLOCK_SKEW_SECONDS = 5


class Allowance(Struct):
    remaining: int
    resets_at: float
    granted: bool
    retry_after: int


def spend_request(tx: Transaction, name: str, limit: int) -> Allowance:
    """Count one request that makes hookstate call GitHub. Stored, so that replicas share it."""
    factory = find(tx, name)
    # A window that has yet to begin was opened while the clock was ahead.
    if not 0 < factory.window_ends_at - tx.now <= RATE_WINDOW_SECONDS + CLOCK_SKEW_SECONDS:
        factory.window_ends_at, factory.window_requests = tx.now + RATE_WINDOW_SECONDS, 0
    granted = factory.window_requests < limit
    if granted:
        factory.window_requests += 1
        tx.put(factory)
    remaining, resets_at = max(0, limit - factory.window_requests), factory.window_ends_at
    return Allowance(remaining, resets_at, granted, max(1, math.ceil(resets_at - tx.now)))
