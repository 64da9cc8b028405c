"""When GitHub's word on a conflict is believed."""

import pytest

from reconcile.conflicts.belief import LONGEST_PAUSE_SECONDS, judge
from store.tables.pulls import Belief

SETTLE = 120
CLEAN, CONFLICT, UNKNOWN = "mergeable", "conflicting", "unknown"
MOVED = "the base has moved"
NEW_HEAD = None
WAS_CLEAN = Belief(believed=CLEAN)
WAS_CONFLICTING = Belief(believed=CONFLICT)


def hear(belief, *reads, **options):
    """The judgement after each read: a time, an answer, and perhaps MOVED."""
    judgements = []
    for now, answer, *moved in reads:
        judgements.append(
            judge(belief, answer, base_moved=bool(moved), now=now, settle=SETTLE, **options)
        )
        belief = judgements[-1].belief
    return judgements


SITUATIONS = {
    "a-first-conflict-is-provisional": (NEW_HEAD, [(0, CONFLICT)], UNKNOWN),
    "a-first-all-clear-is-provisional": (NEW_HEAD, [(0, CLEAN)], UNKNOWN),
    "unknown-vouches-for-a-conflict": (NEW_HEAD, [(0, UNKNOWN), (1, CONFLICT)], CONFLICT),
    "unknown-vouches-for-an-all-clear": (NEW_HEAD, [(0, UNKNOWN), (1, CLEAN)], CLEAN),
    "unknown-never-settles": (NEW_HEAD, [(0, UNKNOWN), (9999, UNKNOWN)], UNKNOWN),
    "repetition-proves-nothing": (NEW_HEAD, [(t, CONFLICT) for t in range(SETTLE)], UNKNOWN),
    "it-stands-after-the-settle-time": (NEW_HEAD, [(0, CONFLICT), (SETTLE, CONFLICT)], CONFLICT),
    "a-change-after-a-head-move-proves-nothing": (NEW_HEAD, [(0, CLEAN), (1, CONFLICT)], UNKNOWN),
    "a-change-restarts-the-clock": (
        NEW_HEAD,
        [(0, CONFLICT), (60, CLEAN), (90, CONFLICT), (SETTLE, CONFLICT)],
        UNKNOWN,
    ),
    "a-base-move-voids-an-earlier-unknown": (
        NEW_HEAD,
        [(0, UNKNOWN), (1, CONFLICT, MOVED)],
        UNKNOWN,
    ),
    "unknown-with-the-base-move-counts": (
        NEW_HEAD,
        [(0, CLEAN), (1, UNKNOWN, MOVED), (2, CONFLICT)],
        CONFLICT,
    ),
    "head-and-base-moved": (NEW_HEAD, [(0, CLEAN), (1, CONFLICT, MOVED)], UNKNOWN),
    "a-busy-base-does-not-restart-the-clock": (
        NEW_HEAD,
        [(t, CONFLICT, MOVED) for t in range(0, SETTLE + 1, 5)],
        CONFLICT,
    ),
    "base-moved-and-a-conflict-appears": (WAS_CLEAN, [(0, CONFLICT, MOVED)], CONFLICT),
    "base-moved-and-a-conflict-appears-late": (
        WAS_CLEAN,
        [(0, CLEAN, MOVED), (5, CONFLICT)],
        CONFLICT,
    ),
    "base-moved-and-a-conflict-goes": (WAS_CONFLICTING, [(0, CLEAN, MOVED)], CLEAN),
    "a-conflict-out-of-nowhere-is-provisional": (WAS_CLEAN, [(0, CONFLICT)], UNKNOWN),
    "an-all-clear-out-of-nowhere-is-taken": (WAS_CONFLICTING, [(0, CLEAN)], CLEAN),
    "a-resolved-conflict-does-not-flap-back": (
        WAS_CONFLICTING,
        [(0, CLEAN, MOVED), (1, CONFLICT)],
        UNKNOWN,
    ),
}


@pytest.mark.parametrize(("earlier", "reads", "shown"), SITUATIONS.values(), ids=SITUATIONS)
def test_what_a_gateway_is_shown(earlier, reads, shown):
    assert hear(earlier, *reads)[-1].mergeability == shown


def test_unknown_does_not_erase_what_was_believed():
    [judgement] = hear(WAS_CONFLICTING, (0, UNKNOWN, MOVED))
    assert (judgement.mergeability, judgement.belief.believed) == (UNKNOWN, CONFLICT)


@pytest.mark.parametrize(
    ("earlier", "reads", "pause"),
    [
        pytest.param(NEW_HEAD, [(0, UNKNOWN), (1, CONFLICT)], None, id="vouched-for"),
        pytest.param(WAS_CLEAN, [(0, CLEAN)], None, id="nothing-moved"),
        pytest.param(NEW_HEAD, [(0, CONFLICT), (SETTLE, CONFLICT)], None, id="settled"),
        pytest.param(NEW_HEAD, [(0, CONFLICT), (119, CONFLICT)], 1, id="when-its-time-is-up"),
        pytest.param(WAS_CLEAN, [(0, CLEAN, MOVED)], 0.5, id="perhaps-about-the-old-base"),
        pytest.param(WAS_CLEAN, [(0, CONFLICT, MOVED)], SETTLE, id="believed-with-no-unknown"),
        pytest.param(
            NEW_HEAD, [*[(0, CONFLICT)] * 9, (9, UNKNOWN)], 0.5, id="unknown-after-repetition"
        ),
    ],
)
def test_when_github_is_asked_again(earlier, reads, pause):
    assert hear(earlier, *reads)[-1].ask_again_in == pause


def test_unknown_is_asked_about_with_backoff_and_without_end():
    pauses = [each.ask_again_in for each in hear(NEW_HEAD, *[(0, UNKNOWN)] * 2000)]
    assert pauses[:4] == [0.5, 1, 2, 4]
    assert pauses[-1] == max(pauses) == LONGEST_PAUSE_SECONDS


def test_on_a_busy_base_unknown_is_retried_within_five_seconds():
    long_unknown = hear(NEW_HEAD, *[(0, UNKNOWN)] * 20)[-1].belief
    busy = hear(long_unknown, *[(0, UNKNOWN, MOVED), (0, UNKNOWN), (0, UNKNOWN)] * 10)
    assert max(each.ask_again_in for each in busy) <= 5


def test_a_sweep_rereads_a_provisional_answer_only_when_its_time_is_up():
    [judgement] = hear(NEW_HEAD, (0, CONFLICT), eager=False)
    assert judgement.ask_again_in == SETTLE


def test_with_no_settle_time_every_answer_is_believed():
    judgement = judge(NEW_HEAD, CONFLICT, base_moved=True, now=0, settle=0)
    assert (judgement.mergeability, judgement.ask_again_in) == (CONFLICT, None)
