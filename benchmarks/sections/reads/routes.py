"""Every route that is not a list."""

from statistics import median
from typing import Any

from benchmarks.sections.reads.estate import FEW_LINKS, MANY_LINKS, Estate
from benchmarks.sections.reads.growth import FLAT, LINEAR, Timing

REPEATS = 5


async def time_each(estate: Estate) -> list[Timing]:
    hookstate, busy = estate.hookstate, estate.busy.full_name
    timings = []

    async def timed(
        route: str,
        note: str = "",
        growth: int = FLAT,
        *,
        body: Any = None,
        key: str = "",
        repeats: int = REPEATS,
        limit: float | None = None,
        **parts: object,
    ) -> None:
        method, path = route.format(repository=busy, **parts).split()
        times = [await hookstate.seconds_for(method, path, key, json=body) for _ in range(repeats)]
        timings.append(Timing(f"`{route}` {note}", median(times), growth, limit))

    async def first(path: str, **params: str) -> str:
        return (await hookstate.get(path, **params))["data"][0]["id"]

    # Only once, so that no cache can answer for it.
    await timed("GET /", "(the status page)", repeats=1, limit=2)
    for path in ("/health", "/v1/health/ingestion", "/v1/capabilities", "/openapi.json", "/v1/app"):
        await timed(f"GET {path}")
    await timed("GET /metrics", growth=LINEAR)
    await timed("GET /v1/repositories/{repository}/access?require=contents:write")
    await timed("GET /v1/repositories/{repository}/pulls/1")
    await timed("GET /v1/installations/{id}", id=await first("/v1/installations"))
    await timed("GET /v1/reconcile-runs/{id}", id=await first("/v1/reconcile-runs"))

    trigger = await first("/v1/conflict-triggers", repository=busy)
    await timed("GET /v1/conflict-triggers/{id}", id=trigger)
    await timed(
        "POST /v1/conflict-triggers/{id}/verify",
        "with GitHub answering at once",
        key=estate.keys[MANY_LINKS],
        id=trigger,
    )

    for factory, growth in ((FEW_LINKS, FLAT), (MANY_LINKS, LINEAR)):
        copy = {"name": f"like-{factory}", "growth": growth, "note": f"with {factory}"}
        await timed(
            "PUT /v1/factories/{name}", body={"links": estate.links[factory]}, repeats=1, **copy
        )
        await timed("GET /v1/factories/{name}", **copy)
        await timed("DELETE /v1/factories/{name}", repeats=1, **copy)

    start = "POST /v1/reconcile-runs"
    await timed(start, "for one repository", body={"job": "protection", "repository": busy})
    # Last, because the sweep that it starts would slow whatever came after.
    await timed(start, "for all", LINEAR, body={"job": "protection"}, repeats=1)
    return timings
