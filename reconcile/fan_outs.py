"""Carrying on the fan-outs that did not fit in the transaction that began them."""

import asyncio

from reconcile.recovery import until_done
from store.database import Store
from store.errors import Unavailable
from store.queue import fan_out

POLL_SECONDS = 0.25
# Between pages, so that deliveries get the write lock and the processor first.
PAUSE_SECONDS = 0.01


async def continue_fan_outs(store: Store) -> None:
    """Until cancelled. It never calls GitHub, so it runs with reconciling off too."""
    while True:
        await until_done(store, "fan-outs", lambda: _finish_all(store))
        await asyncio.sleep(POLL_SECONDS)


async def _finish_all(store: Store) -> None:
    """A page of each in turn. One that fails is set aside, so that its backoff slows no other."""
    failures: dict[fan_out.Key, Exception] = {}
    while keys := [key for key in await store.read(fan_out.unfinished) if key not in failures]:
        for key in keys:
            try:
                await store.write(fan_out.advance, key)
            except Unavailable:
                raise
            except Exception as failure:
                failures[key] = failure
            await asyncio.sleep(PAUSE_SECONDS)
    for first in failures.values():
        raise first
