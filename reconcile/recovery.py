"""No error in the background ends the process: it is logged, shown in health, and backed off."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from store.backoff import backoff
from store.database import Store
from store.errors import Unavailable
from store.queue import troubles
from store.queue.work import APP

OUTAGE_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 30
# Health shows a crash until the next try has had this long to repeat it.
RETRY_SECONDS = 5

log = structlog.get_logger()


async def until_done[T](store: Store, name: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """An endless loop, too, may be the `attempt`. It is started again whenever it fails."""
    crashes = 0
    while True:
        try:
            return await attempt()
        except Unavailable:
            pause: float = OUTAGE_PAUSE_SECONDS
        except Exception:
            crashes += 1
            pause = pause_after(crashes)
            await report_crash(store, name, pause)
        await asyncio.sleep(pause)


def pause_after(crashes: int) -> float:
    return backoff(crashes, longest=LONGEST_PAUSE_SECONDS)


async def report_crash(store: Store, name: str, pause: float) -> None:
    """Report the exception being handled, which is tried again after `pause`."""
    log.exception("a background task failed", task=name, retry_in=round(pause, 1))
    with suppress(Exception):
        until = store.clock() + pause + RETRY_SECONDS
        await store.write(troubles.note_holdup, APP, "crashing", until)
