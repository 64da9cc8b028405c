"""The geometry of a bar chart, in percent so that it fits any width. Pure."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from store.views import moment

# Keeps a quiet hour beside a busy one from looking like an empty one.
LEAST_HEIGHT = 3
BAR_SHARE = 0.8


class Bar(NamedTuple):
    hour: datetime
    deliveries: int
    left: float
    width: float
    height: float


class Chart(NamedTuple):
    bars: list[Bar]
    total: int
    peak: int


def chart(by_hour: Mapping[float, int]) -> Chart:
    peak, slot = max(by_hour.values()), 100 / len(by_hour)
    bars = [
        Bar(
            hour=moment(hour),
            deliveries=count,
            left=round((place + (1 - BAR_SHARE) / 2) * slot, 2),
            width=round(slot * BAR_SHARE, 2),
            height=max(LEAST_HEIGHT, round(100 * count / peak)) if count else 0,
        )
        for place, (hour, count) in enumerate(by_hour.items())
    ]
    return Chart(bars, sum(by_hour.values()), peak)
