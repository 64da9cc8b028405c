"""The limit on requests that make hookstate call GitHub, for the API and the status page."""

import math

from hookstate.api.errors import ApiError
from hookstate.connections import RECONCILING_IS_OFF
from hookstate.server.service import Service
from store.tenants import rate_limit


async def spend_github_request(service: Service, factory: str, headers: dict[str, str]) -> None:
    """Count one request against the factory's limit, and note what is left in `headers`."""
    if service.github is None:
        raise ApiError("github_request_failed", RECONCILING_IS_OFF)
    limit = service.settings.rate_limit
    allowance = await service.store.write(rate_limit.spend_request, factory, limit)
    headers["X-RateLimit-Limit"] = str(limit)
    headers["X-RateLimit-Remaining"] = str(allowance.remaining)
    headers["X-RateLimit-Reset"] = str(math.ceil(allowance.resets_at * 1000))
    if not allowance.granted:
        headers["Retry-After"] = str(allowance.retry_after)
        raise ApiError(
            "rate_limited",
            f"a factory may have GitHub called {limit} times a minute; "
            f"try again in {allowance.retry_after} s",
        )
