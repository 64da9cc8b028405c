"""Whether something takes longer, at ten times the size, than its job explains."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.report import REPORTED, Row, duration, progress

# The growth allowed to a job that stays the same, and to one that grows tenfold.
FLAT, LINEAR = 3, 15
# Below this, a ratio is mostly noise.
NEGLIGIBLE_SECONDS = 0.005
NAMED = 4


class Timing(NamedTuple):
    what: str
    seconds: float
    most_growth: int = FLAT
    # Where there is a limit at the full size, it takes the place of `most_growth`.
    limit: float | None = None


class Growth(NamedTuple):
    tenth: Timing
    full: Timing

    @property
    def factor(self) -> float:
        return self.full.seconds / self.tenth.seconds

    @property
    def is_explained(self) -> bool:
        return self.factor < self.full.most_growth or self.full.seconds < NEGLIGIBLE_SECONDS

    def __str__(self) -> str:
        return (
            f"{duration(self.full.seconds)}, "
            f"{self.factor:.1f}x the {duration(self.tenth.seconds)} at a tenth"
        )


def growth_rows(what: str, at_tenth: list[Timing], at_full: list[Timing]) -> Iterator[Row]:
    """A row for each that has a limit or grows too fast, and one for all the others."""
    others = []
    for each in map(Growth._make, zip(at_tenth, at_full, strict=True)):
        name, seconds, most_growth, limit = each.full
        progress(f"  {name}: {each}")
        if limit:
            yield Row(name, f"Under {limit:g} s", str(each), seconds < limit)
        elif not each.is_explained:
            yield Row(name, f"Grows under {most_growth}x, or takes under 5 ms", str(each), False)
        else:
            others.append(each)
    others.sort(key=lambda each: each.full.seconds, reverse=True)
    yield Row(
        f"The slowest of {len(others)} other {what}, which grow no faster than their jobs",
        REPORTED,
        "; ".join(f"{each.full.what} {each}" for each in others[:NAMED]),
    )
