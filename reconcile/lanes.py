"""Which lanes of the queue one worker may take more work from."""

import time
from collections import Counter

from store.queue.leases import Lane
from store.vocabulary import Clock, Priority

# Batches that one lane may have running.
LANE_WIDTH = {Priority.CONFLICTS: 4, Priority.REQUESTED: 3, Priority.SWEEP: 3}
# Batches in all. Past the first figure, sweeps leave the room to what a webhook asked for.
MOST_SWEEPING, MOST_RUNNING = 32, 64
# A longer wait is stored on each row, where runs and other processes see it.
LONGEST_PAUSE_SECONDS = 120
# A search that finds nothing has passed over every row of the closed lanes, which for a large
# sweep is slow. While the same lanes stay closed, it is repeated only this often.
FRUITLESS_SEARCH_SECONDS = 0.5


class Lanes:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._running: Counter[Lane] = Counter()
        self._paused_until: dict[Lane, float] = {}
        self._searched_behind: set[Lane] = set()
        self._searched_at = 0.0

    def start(self, lane: Lane) -> None:
        self._running[lane] += 1

    def finish(self, lane: Lane) -> None:
        self._running -= Counter([lane])

    def pause(self, lane: Lane, until: float) -> bool:
        """False, with no pause, if that time has passed or is too far off."""
        if is_short := self._is_soon(until):
            self._paused_until[lane] = until
        return is_short

    def closed(self) -> set[Lane]:
        self._paused_until = {
            lane: until for lane, until in self._paused_until.items() if self._is_soon(until)
        }
        full = {lane for lane, count in self._running.items() if count >= LANE_WIDTH[lane.priority]}
        return full | self._paused_until.keys()

    def lowest_priority(self) -> int:
        """The least urgent work that is worth looking for now."""
        if self._running.total() >= MOST_RUNNING:
            return Priority.VERIFY
        was_just_searched = (
            time.monotonic() < self._searched_at + FRUITLESS_SEARCH_SECONDS
            and self._searched_behind == _sweeps(self.closed())
        )
        is_crowded = self._running.total() >= MOST_SWEEPING
        return Priority.REQUESTED if is_crowded or was_just_searched else Priority.SWEEP

    def found_nothing(self, closed: set[Lane]) -> None:
        if behind := _sweeps(closed):
            self._searched_behind, self._searched_at = behind, time.monotonic()

    def _is_soon(self, until: float) -> bool:
        return 0 < until - self._clock() <= LONGEST_PAUSE_SECONDS


def _sweeps(lanes: set[Lane]) -> set[Lane]:
    return {lane for lane in lanes if lane.priority == Priority.SWEEP}
