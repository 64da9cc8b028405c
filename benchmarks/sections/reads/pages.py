"""The slowest page of every list, under every filter, for factories of each shape."""

import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec
from yarl import URL

from benchmarks.report import Row, duration
from benchmarks.sections.reads.estate import ABSENT_TYPE, COMMON_TYPE, EVENTS, RARE_TYPE, Estate
from benchmarks.service import Hookstate
from store.vocabulary import DEFAULT_FACTORY

TARGET_SECONDS = 0.02
REPEATS = 3
NAMED = 4
FEED, TRIGGERS = "/v1/events", "/v1/conflict-triggers"


class Page(NamedTuple):
    seconds: float
    path: str
    place: str


async def measure(estate: Estate) -> AsyncIterator[Row]:
    hookstate = estate.hookstate
    database = "SQLite" if isinstance(hookstate.database, Path) else "PostgreSQL"
    in_feed = await _feed_places(estate)
    for factory, key in estate.keys.items():
        pages = []
        for path in _lists(estate):
            places = in_feed if path.startswith(FEED) else await _places(hookstate, path, key)
            pages.append(max([await _time(hookstate, path, key, *each) for each in places.items()]))
        pages.sort(reverse=True)
        over = sum(page.seconds >= TARGET_SECONDS for page in pages)
        named = (f"{duration(p.seconds)} `{p.path}` ({p.place})" for p in pages[:NAMED])
        yield Row(
            f"Slowest page of any list on {database}, at {estate}"
            if factory == DEFAULT_FACTORY
            else f"The same for the factory `{factory}` (links: {len(estate.links[factory]):,})",
            "Under 20 ms",
            f"{'; '.join(named)}. {over} of {len(pages)} lists and filters are over",
            over == 0,
        )


def _lists(estate: Estate) -> list[str]:
    busy, quiet = estate.busy.full_name, estate.quiet.full_name
    by_repository = [f"repository={name}" for name in (busy, quiet, "no/such")]
    by_pull = ["pullRequest=1", "pullRequest=999999", f"repository={busy}&pullRequest=1"]
    types = (COMMON_TYPE, RARE_TYPE, ABSENT_TYPE, "conflict.detected,conflict.ended")
    by_type = [f"type={each}" for each in types]
    return [
        *(
            f"{TRIGGERS}?state={state}&{narrowed}".rstrip("&")
            for state in ("live", "ended", "all")
            for narrowed in ("", *by_repository, *by_pull)
        ),
        "/v1/repositories/access",
        *(f"/v1/repositories/access?status={status}" for status in ("pass", "warn", "fail")),
        f"/v1/repositories/{busy}/pulls",
        f"/v1/repositories/{busy}/pulls/1/head-moves",
        "/v1/installations",
        "/v1/reconcile-runs",
        "/v1/factories",
        FEED,
        *(f"{FEED}?{each}" for each in by_type + by_repository),
        *(f"{FEED}?{kind}&{where}" for kind in by_type for where in by_repository[:2]),
    ]


async def _places(hookstate: Hookstate, path: str, key: str) -> dict[str, str | None]:
    """Cursors are opaque, so the whole list is walked. That also finds its slowest page."""
    cursors: list[str | None] = []
    times: list[float] = []
    cursor = None
    while cursor or not cursors:
        began = time.perf_counter()
        body = await hookstate.request("GET", _at(path, cursor), key)
        times.append(time.perf_counter() - began)
        cursors.append(cursor)
        page = msgspec.json.decode(body)
        cursor = page["pagination"]["cursor"]
    # Tenants have started no runs, and a filter may be meant to match nothing.
    if not page["data"] and "?" not in path and "runs" not in path:
        raise RuntimeError(f"{path} is empty, so the seeding is out of date")
    chosen = sorted({0, len(cursors) // 2, len(cursors) - 1, times.index(max(times))})
    return {f"page {n + 1} of {len(cursors)}": cursors[n] for n in chosen}


async def _feed_places(estate: Estate) -> dict[str, str | None]:
    """The feed is too long to walk, but its cursors are positions."""
    oldest = int((await estate.hookstate.get(FEED, limit=1))["pagination"]["cursor"])
    head = oldest + len(estate.github.repositories) * EVENTS
    return {"start": None, "middle": str((oldest + head) // 2), "end": str(head - 100)}


async def _time(hookstate: Hookstate, path: str, key: str, place: str, cursor: str | None) -> Page:
    times: list[float] = []
    # Noise does not explain a page that is far over, so that one is not repeated.
    while len(times) < REPEATS and sum(times) < 25 * TARGET_SECONDS:
        times.append(await hookstate.seconds_for("GET", _at(path, cursor), key))
    return Page(median(times), path, place)


def _at(path: str, cursor: str | None) -> str:
    return str(URL(path).update_query(cursor=cursor)) if cursor else path
