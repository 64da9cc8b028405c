"""Whether something takes longer, at ten times the size, than its job explains."""

from typing import NamedTuple

from benchmarks.report import Row, duration

# The growth allowed to a job that stays the same, and to one that grows tenfold.
FLAT, LINEAR = 3, 15
# Below this, a ratio is mostly noise.
NEGLIGIBLE_SECONDS = 0.005


class Timing(NamedTuple):
    what: str
    seconds: float
    most_growth: int = FLAT
    # Where there is a limit at the full size, it takes the place of `most_growth`.
    limit: float | None = None


def growth_row(tenth: Timing, full: Timing) -> Row:
    growth = full.seconds / tenth.seconds
    if full.limit:
        target, met = f"Under {full.limit:g} s", full.seconds < full.limit
    else:
        target = f"Grows under {full.most_growth}x, or takes under 5 ms"
        met = growth < full.most_growth or full.seconds < NEGLIGIBLE_SECONDS
    measured = f"{duration(full.seconds)}, {growth:.1f}x the {duration(tenth.seconds)} at a tenth"
    return Row(full.what, target, measured, met)
