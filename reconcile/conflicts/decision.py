"""Whether a pull request has a trigger. Pure.

GitHub's answer says where to look. It can be stale, and never says which commits it judged, so
our own merge of the head with the base's live tip decides.

| GitHub says | Our merge | Then                                                       |
|-------------|-----------|------------------------------------------------------------|
| anything    | is clean  | No trigger. `disputed` if GitHub says CONFLICTING          |
| CONFLICTING | conflicts | The trigger opens                                          |
| UNKNOWN     | conflicts | A live trigger stays                                       |
| MERGEABLE   | conflicts | A live trigger stays until that answer is known to be fresh |

A merge that cannot be made opens nothing, and keeps a trigger as one that conflicts would.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from store.backoff import backoff
from store.facts.pulls import Judgement
from store.tables.pulls import Belief, Merge
from store.vocabulary import EndReason, Mergeability

LONGEST_PAUSE_SECONDS = 30
# GraphQL may never start the computation, which REST is documented to do.
NUDGE_AFTER_SECONDS = 10
# A disagreement or a failed merge is left to the sweeps after this many asks, some 15 minutes.
MOST_ASKS = 11
HEAD_TRAILS = "the head branch has moved on, and GitHub's pull request does not show it yet"


class Earlier(Struct, frozen=True):
    """What is stored about this same head on this same base branch."""

    belief: Belief | None = None
    mergeability: Mergeability = "unknown"
    has_trigger: bool = False


class Reading(Struct, frozen=True):
    """What one read of an open pull request has shown."""

    answer: Mergeability
    # Every push counts, even one that lands on an earlier tip.
    base_moved: bool = False
    head_trails: bool = False
    was_nudged: bool = False
    merge: Merge | None = None
    # Why a merge that was needed could not be made.
    error: str | None = None


class Pace(Struct, frozen=True):
    now: float
    settle: float
    # Without it, a MERGEABLE that may be stale is read again only once it cannot be.
    eager: bool = True
    jitter: float = 0


def needs_merge(earlier: Earlier, answer: Mergeability) -> bool:
    return earlier.has_trigger or answer == "conflicting"


def needs_nudge(belief: Belief, now: float) -> bool:
    return belief.answer == "unknown" and now >= _nudge_at(belief)


def decide(earlier: Earlier, reading: Reading, pace: Pace) -> Judgement:
    belief, merge = _hear(earlier.belief, reading, pace), reading.merge
    is_clean = merge is not None and not merge.conflicting_files
    retry = backoff(belief.asks, longest=600, jitter=pace.jitter)
    pause = retry if belief.asks < MOST_ASKS else None
    if reading.head_trails:
        return Judgement("head_moved", belief, "unknown", pause, error=HEAD_TRAILS)

    trigger: Literal["open", "leave"] | EndReason = "resolved" if is_clean else "leave"
    mergeability: Mergeability = "unknown"
    if belief.answer == "conflicting":
        if merge and not is_clean:
            trigger, mergeability, pause = "open", "conflicting", None
    elif belief.answer == "unknown":
        pause = min(retry, LONGEST_PAUSE_SECONDS)
        if pace.now < _nudge_at(belief) and not belief.nudged_at:
            pause = min(pause, _nudge_at(belief) - pace.now)
    else:
        is_fresh = is_clean or pace.now >= belief.stale_until
        # The second test keeps a busy base from putting the verdict off for ever.
        if is_fresh or pace.now >= belief.since + pace.settle:
            trigger, mergeability = "resolved", "mergeable"
        elif earlier.mergeability == "mergeable":
            mergeability = "mergeable"
        pause = None if is_fresh else _pause_while_stale(belief, pace)
    if trigger == "leave" and earlier.has_trigger and merge:
        trigger = "open"
    is_disputed = is_clean and belief.answer == "conflicting"
    return Judgement(trigger, belief, mergeability, pause, merge, is_disputed, reading.error)


def _hear(earlier: Belief | None, reading: Reading, pace: Pace) -> Belief:
    """An answer may be stale for the settle time, unless an UNKNOWN came since the last push."""
    stale_until = pace.now + pace.settle
    if earlier is None or earlier.answer != reading.answer:
        was_computed = earlier and earlier.answer == "unknown" and not reading.base_moved
        return Belief(reading.answer, pace.now, 0 if was_computed else stale_until)
    # A time in the future came from a wrong clock, and counts as now.
    belief = Belief(
        answer=reading.answer,
        since=min(earlier.since, pace.now),
        stale_until=min(earlier.stale_until, stale_until),
        asks=earlier.asks + 1,
        nudged_at=pace.now if reading.was_nudged else min(earlier.nudged_at, pace.now),
    )
    if reading.base_moved:
        return replace(belief, stale_until=stale_until, asks=0)
    # The first nudge may have been what started the computation.
    return replace(belief, asks=0) if reading.was_nudged and not earlier.nudged_at else belief


def _nudge_at(belief: Belief) -> float:
    return max(belief.since, belief.nudged_at) + NUDGE_AFTER_SECONDS


def _pause_while_stale(belief: Belief, pace: Pace) -> float:
    left = belief.stale_until - pace.now
    if not pace.eager:
        return left
    return min(left, backoff(2 * belief.asks, longest=LONGEST_PAUSE_SECONDS, jitter=pace.jitter))
