"""Phrases that the commands and the status page share. Pure."""

import time
from collections.abc import Sequence
from datetime import datetime

from store.vocabulary import DAY, HOUR

_UNITS = (("d", DAY), ("h", HOUR), ("min", 60))


def duration(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(0, seconds):.0f} s"


def ago(moment: datetime | None, now: float | None = None) -> str:
    """`now` is the wall clock unless it is given."""
    return f"{duration((now or time.time()) - moment.timestamp())} ago" if moment else "never"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def some_files(paths: Sequence[str], is_complete: bool, most: int) -> str:
    return some_of(paths, most) + ("" if is_complete else ", and perhaps others")


def spoken(word: str) -> str:
    """`not_required` as "not required"."""
    return word.replace("_", " ")
