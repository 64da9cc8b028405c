"""Lengths of time and moments, as people type them. Pure."""

import re
from datetime import UTC, datetime

from store.vocabulary import DAY, HOUR

_UNITS = {"s": 1, "m": 60, "min": 60, "h": HOUR, "d": DAY, "w": 7 * DAY}


def parse_since(text: str, now: float) -> float:
    """A time, a date, or so long ago."""
    return _parse(text, now, direction=-1)


def parse_expiry(text: str, now: float) -> float:
    """A time, a date, or so long from now."""
    return _parse(text, now, direction=1)


def _parse(text: str, now: float, direction: int) -> float:
    text = text.strip()
    length = re.fullmatch(r"([0-9]{1,9}) ?([a-z]+)", text.lower())
    if length and length[2] in _UNITS:
        return now + direction * int(length[1]) * _UNITS[length[2]]
    # In a URL, the + of an offset arrives as a blank.
    written = re.sub(r"(:[0-9.]+) ([0-9]{2}:?[0-9]{2})$", r"\1+\2", text[:64].upper())
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a time; write 2027-01-31, 2027-01-31T09:00:00Z, 12h or 90d"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
