"""Carrying on the fan-outs that did not fit in the transaction that began them."""

import asyncio

from reconcile.recovery import until_done
from store.database import Store
from store.queue import fan_out

POLL_SECONDS = 0.25
# Between pages, so that deliveries get the write lock and the processor first.
PAUSE_SECONDS = 0.01


async def continue_fan_outs(store: Store) -> None:
    """Until cancelled. It never calls GitHub, so it runs with reconciling off too."""

    async def one_page_of_each() -> None:
        unfinished, failures = await store.read(fan_out.unfinished), []
        for key in unfinished:
            try:
                await store.write(fan_out.advance, key)
            except Exception as failure:
                # One that keeps failing must not stop those after it.
                failures.append(failure)
            await asyncio.sleep(PAUSE_SECONDS)
        if failures:
            raise failures[0]
        if not unfinished:
            await asyncio.sleep(POLL_SECONDS)

    while True:
        await until_done(store, "fan-outs", one_page_of_each)
