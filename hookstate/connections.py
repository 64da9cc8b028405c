"""From settings to the two things that hookstate talks to."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from hookstate.settings import Settings, ensure_data_dir
from store.database import Store, open_store
from store.vocabulary import Clock, JobName
lazy from hookstate.proxy import proxy_for
lazy from reconcile.github.client import GitHub, connect
lazy from reconcile.github.limits import MinuteLimits

# The benchmark of GitHub's limits shortens it, to fit half an hour's sweep into half a minute.
MINUTE_SECONDS: float = 60
RECONCILING_IS_OFF = (
    "reconciling is off, so no conflict will be found: run `hookstate setup`, "
    "or set HOOKSTATE_APP_ID and HOOKSTATE_PRIVATE_KEY_FILE"
)


def store_for(
    settings: Settings, *, migrate: bool = False, clock: Clock = time.time
) -> AbstractAsyncContextManager[Store]:
    if settings.database_url is None:
        ensure_data_dir(settings)
    return open_store(
        settings.sqlite_path or str(settings.database_url), migrate=migrate, clock=clock
    )


@asynccontextmanager
async def github_for(settings: Settings, store: Store) -> AsyncIterator[GitHub | None]:
    """None without the App's credentials."""
    if settings.app_id is None or settings.private_key is None:
        yield None
        return
    async with connect(
        settings.github_api_url,
        settings.app_id,
        settings.private_key,
        store,
        proxy=proxy_for(settings.github_api_url),
        limits=MinuteLimits(settings.github_limit_factor, MINUTE_SECONDS),
    ) as github:
        yield github


def job_intervals(settings: Settings) -> dict[JobName, float]:
    """Empty while reconciling is off."""
    if settings.app_id is None:
        return {}
    return {
        "installations": settings.installations_interval,
        "protection": settings.protection_interval,
        "pulls": settings.pulls_interval,
        "deliveries": settings.deliveries_interval,
    }
