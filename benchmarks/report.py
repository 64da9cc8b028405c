"""The table of results."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

REPORTED = "Reported"
VERDICTS = {True: "met", False: "**MISSED**", None: ""}


class Row(NamedTuple):
    what: str
    target: str
    measured: str
    met: bool | None = None  # None where there is no target


def markdown(rows: Iterable[Row]) -> str:
    lines = [("What", "Target", "Measured", "Result"), ("---",) * 4]
    lines += [(row.what, row.target, row.measured, VERDICTS[row.met]) for row in rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.2 else f"{seconds:.2f} s"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
