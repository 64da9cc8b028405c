"""Runs the sections that were asked for, and prints one table."""

import asyncio
import tempfile
import time
import traceback
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import click

from benchmarks import machine
from benchmarks.report import Row, markdown, progress
from benchmarks.sections import (
    github,
    history,
    ingest,
    mixed,
    operators,
    postgres,
    queue,
    reads,
    waiters,
)
from benchmarks.sections.github import busy_base, installations, limits
from benchmarks.sections.reads import files
from benchmarks.sizes import FULL, QUICK, Sizes

SECTIONS: dict[str, Callable[[Path, Sizes], AsyncIterator[Row]]] = {
    "ingest": ingest.measure,
    "history": history.measure,
    "mixed": mixed.measure,
    "waiters": waiters.measure,
    "reads": reads.measure,
    "files": files.measure,
    "operators": operators.measure,
    "github": github.measure,
    "busy-base": busy_base.measure,
    "installations": installations.measure,
    "limits": limits.measure,
    "queue": queue.measure,
    "postgres": postgres.measure,
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--quick", is_flag=True, help="Tiny sizes, only to check that it all runs.")
def main(sections: tuple[str, ...], quick: bool) -> None:
    """Measure the sections named, or all. Needs Linux, wrk, and 6 GB free in TMPDIR.

    Exits 1 if a section could not be measured. A missed target only shows in the table.
    """
    machine.prepare()
    rows: list[Row] = []
    finished = [
        asyncio.run(_run(name, QUICK if quick else FULL, rows)) for name in sections or SECTIONS
    ]
    caveat = " With --quick, the figures mean nothing." if quick else ""
    click.echo(f"{machine.description()}{caveat}\n\n{markdown(rows)}")
    raise SystemExit(0 if all(finished) else 1)


async def _run(name: str, sizes: Sizes, rows: list[Row]) -> bool:
    progress(f"{name}…")
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="hookstate-bench-") as folder:
        try:
            async for row in SECTIONS[name](Path(folder), sizes):
                rows.append(row)
        except Exception as error:
            # One broken section should not cost the minutes that the others took.
            traceback.print_exc()
            rows.append(Row(f"The rest of `{name}`", "Runs", repr(error)[:300], met=False))
            return False
    progress(f"{name} took {time.monotonic() - began:.0f} s")
    return True


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
