"""When to believe GitHub about a conflict.

GitHub never says which commits it judged, and after a push it can repeat its previous answer
for a while. Believing too soon would hand out a push token for a conflict that is not there.
"""

from msgspec.structs import replace

from store.backoff import backoff
from store.facts.pulls import Judgement
from store.tables.pulls import Belief
from store.vocabulary import Mergeability

LONGEST_PAUSE_SECONDS = 30


def judge(
    earlier: Belief | None,
    answer: Mergeability,
    *,
    base_moved: bool,
    now: float,
    settle: float,
    eager: bool = True,
    jitter: float = 0,
) -> Judgement:
    """Weigh one answer. `earlier` is None when the head or the base branch is new.

    Without `eager`, a provisional answer is read again only when its time is up: a sweep meets
    thousands, and has no reason to expect a change.
    """
    belief = earlier or Belief()
    if base_moved:
        # The settle clock runs on, or a busy base would put the verdict off for ever.
        belief = replace(belief, saw_unknown=False, base_moved=True, asks=0)
    if answer == "unknown" and not belief.saw_unknown:
        # GitHub has only now begun to compute, however long it repeated itself before.
        belief = replace(belief, asks=0)
    pause = backoff(belief.asks, longest=LONGEST_PAUSE_SECONDS, jitter=jitter)
    if answer == "unknown":
        return Judgement(replace(belief, saw_unknown=True, asks=belief.asks + 1), answer, pause)

    since = belief.provisional_since if belief.provisional == answer else now
    if _is_fresh(belief, answer) or now >= since + settle:
        # With no UNKNOWN to vouch for it, the answer may be about the base before its last move.
        look_again = settle if belief.base_moved and not belief.saw_unknown else None
        believed = Belief(believed=answer, saw_unknown=belief.saw_unknown)
        return Judgement(believed, answer, look_again or None)

    left = since + settle - now
    return Judgement(
        replace(belief, provisional=answer, provisional_since=since, asks=belief.asks + 2),
        answer if answer == belief.believed else "unknown",
        min(pause, left) if eager else left,
    )


def _is_fresh(belief: Belief, answer: Mergeability) -> bool:
    if belief.saw_unknown:
        return True
    if belief.believed == "unknown":
        return False
    if belief.base_moved:
        return answer != belief.believed
    # Nothing is known to have moved, so only the answer that starts no build may be news.
    return answer in (belief.believed, "mergeable")
