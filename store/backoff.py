"""How long to wait before a retry. Pure, given the jitter."""

import random

FIRST_RETRY_SECONDS = 0.5


def backoff(attempts: int, *, longest: float, jitter: float | None = None) -> float:
    """Seconds to wait: doubling, and spread so that retries neither bunch up nor keep step."""
    jitter = random.random() if jitter is None else jitter
    return min(longest, FIRST_RETRY_SECONDS * 2.0 ** min(attempts, 20)) * (1 - jitter / 4)
