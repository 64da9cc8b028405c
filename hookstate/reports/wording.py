"""Phrases that the commands and the status page share. Pure."""

import json
import time
from collections.abc import Sequence
from datetime import datetime

from store.tables.feed import Event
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


def spoken(word: str) -> str:
    return word.replace("_", " ")


def gist(event: Event) -> str:
    """The few words that an event's type leaves unsaid."""
    data = json.loads(event.data)
    before, after = data.get("before"), data.get("after")
    match event.type.split("."):
        case ["pull_request", "head_moved"]:
            return f"#{data['number']} {before[:7]} → {after[:7]}"
        case ["pull_request", "retargeted"]:
            return f"#{data['number']} {before} → {after}"
        case ["pull_request", _]:
            return f"#{data['number']} {data['headRef']} into {data['baseRef']}"
        case ["conflict", "ended"]:
            return f"#{data['pullRequest']} {spoken(data['endReason'])}"
        case ["conflict", _]:
            return f"#{data['pullRequest']} {data['headRef']} with {data['baseRef']}"
        case ["protection", _]:
            return f"pull request {spoken(data['pullRequest'])} ({spoken(data['reason'])})"
        case ["ruleset" | "factory", _]:
            return str(data["name"])
        case [_, "renamed" | "default_branch_changed"]:
            return f"{before} → {after}"
    return str(data.get("account", ""))
