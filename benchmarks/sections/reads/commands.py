"""Each command whose work could grow with the store, from the start of its process to its end."""

import time
from statistics import median

from benchmarks import stored
from benchmarks.sections.reads.estate import MANY_LINKS, Estate
from benchmarks.sections.reads.growth import FLAT, LINEAR, Timing


async def time_each(estate: Estate) -> list[Timing]:
    deployment, database = estate.hookstate.deployment, estate.hookstate.database
    places = {
        "REPO": estate.busy.full_name,
        "REPO#1": f"{estate.busy.full_name}#1",
        "QUIET_REPO": estate.quiet.full_name,
        "DELIVERY": stored.column(database, "SELECT id FROM deliveries LIMIT 1")[0],
        "FILE": deployment.folder / "backup.db",
    }
    timings = []

    async def timed(
        command: str, growth: int = FLAT, limit: float | None = None, **settings: object
    ) -> None:
        times = []
        for _ in range(3 if limit else 1):
            began = time.perf_counter()
            result = await deployment.run(*(places.get(w, w) for w in command.split()), **settings)
            times.append(time.perf_counter() - began)
            # doctor also exits 1 to say that it found a fault.
            if result.code and not (command == "doctor" and result.out):
                raise RuntimeError(f"hookstate {command} failed: {result.err[-500:]}")
        timings.append(Timing(f"`hookstate {command}`", median(times), growth, limit))

    await timed("--help", limit=0.3)
    await timed("status", limit=2)
    await timed("doctor", limit=2)
    await timed("conflicts", LINEAR)
    await timed("conflicts --state all --json", LINEAR)
    await timed("explain REPO", LINEAR)
    await timed("explain REPO#1", LINEAR)
    await timed("deliveries list")
    await timed("deliveries list --event ping")
    await timed("deliveries show DELIVERY")
    await timed("deliveries replay --failed")
    await timed("factories list", LINEAR)
    await timed(f"factories link {MANY_LINKS} other/repository", LINEAR)
    await timed(f"factories unlink {MANY_LINKS} other/repository", LINEAR)
    await timed("reconcile --repo QUIET_REPO")
    await timed("backup FILE", LINEAR)
    await timed("restore FILE", LINEAR, DATA_DIR=deployment.folder / "restored")
    return timings
