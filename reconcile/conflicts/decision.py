"""Whether a pull request has a trigger. Pure.

GitHub's answer says where to look. It can be stale, and never says which commits it judged, so
our own merge of the head with the base's live tip decides.

| GitHub says | Our merge | Then                                                  |
|-------------|-----------|-------------------------------------------------------|
| anything    | is clean  | No trigger. `disputed` if GitHub says CONFLICTING     |
| CONFLICTING | conflicts | The trigger opens                                     |
| UNKNOWN     | conflicts | A live trigger stays                                  |
| MERGEABLE   | conflicts | A live trigger stays until that answer is known fresh |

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
# A disagreement or a failed merge is left to the sweeps after this many asks, about 15 minutes.
MOST_ASKS = 11
HEAD_TRAILS = "the head branch has moved on, and GitHub's pull request does not show it yet"


class Earlier(Struct, frozen=True):
    """What is stored about this same head on this same base branch."""

    belief: Belief | None = None
    mergeability: Mergeability = "unknown"
    has_trigger: bool = False


class PullEvidence(Struct, frozen=True):
    """What one read of an open pull request has shown."""

    answer: Mergeability
    # True also if it has left its tip and come back.
    base_moved: bool = False
    head_trails: bool = False
    was_nudged: bool = False
    merge: Merge | None = None
    # Why a merge that was needed could not be made.
    error: str | None = None
    # Set if it was a limit of GitHub's that stopped the merge.
    blocked_until: float = 0
    # For this many seconds, the tip that was read may be older than a push that was delivered.
    tip_in_doubt_for: float = 0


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


def decide(earlier: Earlier, evidence: PullEvidence, pace: Pace) -> Judgement:
    belief, merge = _next_belief(earlier.belief, evidence, pace), evidence.merge
    if evidence.head_trails:
        return Judgement("head_moved", belief, "unknown", _retry(belief, pace), error=HEAD_TRAILS)
    is_clean = merge is not None and not merge.conflicting_files
    # The second test keeps a busy base from putting the verdict off for ever.
    is_fresh = pace.now >= belief.stale_until or pace.now >= belief.since + pace.settle

    trigger: Literal["open", "leave"] | EndReason = "leave"
    mergeability: Mergeability = "unknown"
    if belief.answer == "mergeable" and (is_clean or is_fresh):
        trigger, mergeability = "resolved", "mergeable"
    elif is_clean:
        trigger = "resolved"
    elif merge and belief.answer == "conflicting":
        trigger, mergeability = "open", "conflicting"
    elif merge and earlier.has_trigger:
        trigger = "open"
    elif belief.answer == earlier.mergeability == "mergeable":
        mergeability = "mergeable"

    pauses = _pause(belief, evidence, pace), evidence.tip_in_doubt_for if merge else None
    pause = min(filter(None, pauses), default=None)
    is_disputed = is_clean and belief.answer == "conflicting"
    return Judgement(trigger, belief, mergeability, pause, merge, is_disputed, evidence.error)


def _next_belief(earlier: Belief | None, evidence: PullEvidence, pace: Pace) -> Belief:
    """An answer may be stale for the settle time, unless an UNKNOWN came since the last push."""
    stale_until = pace.now + pace.settle
    if earlier is None or earlier.answer != evidence.answer:
        was_computed = earlier and earlier.answer == "unknown" and not evidence.base_moved
        return Belief(evidence.answer, pace.now, 0 if was_computed else stale_until)
    # A time in the future came from a wrong clock, and counts as now.
    belief = Belief(
        answer=evidence.answer,
        since=min(earlier.since, pace.now),
        stale_until=min(earlier.stale_until, stale_until),
        asks=earlier.asks + 1,
        nudged_at=pace.now if evidence.was_nudged else min(earlier.nudged_at, pace.now),
    )
    if evidence.base_moved:
        return replace(belief, stale_until=stale_until, asks=0)
    # The first nudge may have been what started the computation.
    return replace(belief, asks=0) if evidence.was_nudged and not earlier.nudged_at else belief


def _pause(belief: Belief, evidence: PullEvidence, pace: Pace) -> float | None:
    """How long until GitHub is asked again. None where its answer is settled."""
    conflicts = bool(evidence.merge.conflicting_files) if evidence.merge else None
    if belief.answer == "conflicting":
        if evidence.blocked_until:
            return max(1, evidence.blocked_until - pace.now)
        return None if conflicts else _retry(belief, pace)
    if belief.answer == "unknown":
        pause = backoff(belief.asks, longest=LONGEST_PAUSE_SECONDS, jitter=pace.jitter)
        until_nudge = _nudge_at(belief) - pace.now
        return min(pause, until_nudge) if until_nudge > 0 and not belief.nudged_at else pause
    until_fresh = belief.stale_until - pace.now
    if conflicts is False or until_fresh <= 0:
        return None
    pause = backoff(2 * belief.asks, longest=LONGEST_PAUSE_SECONDS, jitter=pace.jitter)
    return min(pause, until_fresh) if pace.eager else until_fresh


def _retry(belief: Belief, pace: Pace) -> float | None:
    if belief.asks >= MOST_ASKS:
        return None
    return backoff(belief.asks, longest=600, jitter=pace.jitter)


def _nudge_at(belief: Belief) -> float:
    return max(belief.since, belief.nudged_at) + NUDGE_AFTER_SECONDS
