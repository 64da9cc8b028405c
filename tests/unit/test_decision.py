"""What follows from GitHub's answer and our own merge."""

import itertools

import pytest

from reconcile.conflicts.decision import (
    LONGEST_PAUSE_SECONDS,
    Earlier,
    Pace,
    PullEvidence,
    decide,
    needs_nudge,
)
from store.tables.pulls import Belief, Merge

SETTLE = 120
MERGEABLE, CONFLICTING, UNKNOWN = "mergeable", "conflicting", "unknown"
CLEAN, CONFLICTS, NOT_MADE = Merge("h", "b", "m", [], True), Merge("h", "b", "m", ["f"], True), None
PUSHED = True
NEW_HEAD = Earlier()
WAS_CLEAN = Earlier(Belief(MERGEABLE), MERGEABLE)
LIVE = Earlier(Belief(CONFLICTING), CONFLICTING, has_trigger=True)


def hear(earlier, merge, *reads, **pace):
    """The judgement after each read: a time, an answer, and perhaps PUSHED."""
    judgements = []
    for now, answer, *pushed in reads:
        evidence = PullEvidence(answer, base_moved=bool(pushed), merge=merge)
        judgements.append(last := decide(earlier, evidence, Pace(now, SETTLE, **pace)))
        is_live = last.trigger == "open" or (earlier.has_trigger and last.trigger == "leave")
        earlier = Earlier(last.belief, last.mergeability, is_live)
    return judgements


# What was stored, our merge and the reads; then what becomes of the trigger, and what is shown.
SITUATIONS = {
    "a-proved-conflict-opens-at-once": (
        NEW_HEAD,
        CONFLICTS,
        [(0, CONFLICTING)],
        "open",
        CONFLICTING,
    ),
    "a-disputed-one-ends": (LIVE, CLEAN, [(0, CONFLICTING)], "resolved", UNKNOWN),
    "an-unproved-one-opens-nothing": (NEW_HEAD, NOT_MADE, [(0, CONFLICTING)], "leave", UNKNOWN),
    "an-unproved-one-ends-nothing": (LIVE, NOT_MADE, [(0, CONFLICTING)], "leave", UNKNOWN),
    "unknown-opens-nothing": (NEW_HEAD, CONFLICTS, [(0, UNKNOWN)], "leave", UNKNOWN),
    "unknown-keeps-a-conflict": (LIVE, CONFLICTS, [(0, UNKNOWN, PUSHED)], "open", UNKNOWN),
    "unknown-and-clean": (LIVE, CLEAN, [(0, UNKNOWN, PUSHED)], "resolved", UNKNOWN),
    "mergeable-and-clean": (LIVE, CLEAN, [(0, MERGEABLE, PUSHED)], "resolved", MERGEABLE),
    "mergeable-may-be-stale": (LIVE, CONFLICTS, [(0, MERGEABLE, PUSHED)], "open", UNKNOWN),
    "so-may-one-out-of-nowhere": (LIVE, CONFLICTS, [(0, MERGEABLE)], "open", UNKNOWN),
    "unknown-makes-it-fresh": (
        LIVE,
        CONFLICTS,
        [(0, UNKNOWN), (1, MERGEABLE)],
        "resolved",
        MERGEABLE,
    ),
    "unless-a-push-follows": (
        LIVE,
        CONFLICTS,
        [(0, UNKNOWN), (1, MERGEABLE, PUSHED)],
        "open",
        UNKNOWN,
    ),
    "so-does-the-settle-time": (
        LIVE,
        CONFLICTS,
        [(0, MERGEABLE), (SETTLE, MERGEABLE)],
        "resolved",
        MERGEABLE,
    ),
    "a-first-mergeable-is-not-shown": (NEW_HEAD, NOT_MADE, [(0, MERGEABLE)], "leave", UNKNOWN),
    "an-earlier-one-stays-shown": (
        WAS_CLEAN,
        NOT_MADE,
        [(0, MERGEABLE, PUSHED)],
        "leave",
        MERGEABLE,
    ),
    "a-busy-base-does-not-restart-the-clock": (
        NEW_HEAD,
        NOT_MADE,
        [(now, MERGEABLE, PUSHED) for now in range(0, SETTLE + 1, 5)],
        "resolved",
        MERGEABLE,
    ),
    "a-time-in-the-future-counts-as-now": (
        NEW_HEAD,
        NOT_MADE,
        [(86400, MERGEABLE), (0, MERGEABLE), (SETTLE, MERGEABLE)],
        "resolved",
        MERGEABLE,
    ),
}


@pytest.mark.parametrize(
    ("earlier", "merge", "reads", "trigger", "shown"), SITUATIONS.values(), ids=SITUATIONS
)
def test_the_table(earlier, merge, reads, trigger, shown):
    last = hear(earlier, merge, *reads)[-1]
    assert (last.trigger, last.mergeability) == (trigger, shown)
    assert last.disputed == (merge is CLEAN and reads[-1][1] == CONFLICTING)


def test_no_run_of_answers_opens_a_trigger_without_a_conflicting_merge():
    reads = [
        (answer, *pushed) for answer in (MERGEABLE, CONFLICTING, UNKNOWN) for pushed in ([], [1])
    ]
    for earlier, merge, *run in itertools.product(
        (NEW_HEAD, LIVE), (CLEAN, NOT_MADE), *[reads] * 3
    ):
        timed = [(n * SETTLE, *read) for n, read in enumerate(run)]
        assert all(each.trigger != "open" for each in hear(earlier, merge, *timed))


@pytest.mark.parametrize(
    ("earlier", "merge", "reads", "pause"),
    [
        pytest.param(NEW_HEAD, CONFLICTS, [(0, CONFLICTING)], None, id="proved"),
        pytest.param(NEW_HEAD, NOT_MADE, [(0, CONFLICTING)], 0.5, id="not-proved"),
        pytest.param(NEW_HEAD, NOT_MADE, [(0, UNKNOWN), (1, MERGEABLE)], None, id="fresh"),
        pytest.param(WAS_CLEAN, NOT_MADE, [(0, MERGEABLE)], None, id="nothing-moved"),
        pytest.param(WAS_CLEAN, NOT_MADE, [(0, MERGEABLE, PUSHED)], 0.5, id="perhaps-stale"),
        pytest.param(
            NEW_HEAD, NOT_MADE, [(0, MERGEABLE), (119, MERGEABLE)], 1, id="nearly-settled"
        ),
        pytest.param(
            NEW_HEAD, NOT_MADE, [*[(0, UNKNOWN)] * 5, (8, UNKNOWN)], 2, id="until-the-nudge"
        ),
        pytest.param(
            NEW_HEAD, NOT_MADE, [*[(0, UNKNOWN)] * 9, (0, UNKNOWN, PUSHED)], 0.5, id="pushed"
        ),
    ],
)
def test_when_github_is_asked_again(earlier, merge, reads, pause):
    assert hear(earlier, merge, *reads)[-1].ask_again_in == pause


def test_unknown_is_asked_about_without_end_and_a_dispute_is_not():
    unknown = hear(NEW_HEAD, NOT_MADE, *[(now * 30, UNKNOWN) for now in range(2000)])
    assert [each.ask_again_in for each in unknown[:4]] == [0.5, 1, 2, 4]
    assert unknown[-1].ask_again_in == LONGEST_PAUSE_SECONDS
    assert hear(NEW_HEAD, CLEAN, *[(0, CONFLICTING)] * 12)[-1].ask_again_in is None


def test_a_limit_or_a_doubtful_tip_says_when_to_ask():
    blocked = PullEvidence(CONFLICTING, blocked_until=1800)
    doubtful = PullEvidence(CONFLICTING, merge=CONFLICTS, tip_in_doubt_for=7)
    pauses = [decide(NEW_HEAD, each, Pace(0, SETTLE)).ask_again_in for each in (blocked, doubtful)]
    assert pauses == [1800, 7]


def test_a_sweep_rereads_an_answer_only_when_it_can_no_longer_be_stale():
    [judgement] = hear(NEW_HEAD, NOT_MADE, (0, MERGEABLE), eager=False)
    assert judgement.ask_again_in == SETTLE


@pytest.mark.parametrize(
    ("belief", "expected"),
    [
        (Belief(UNKNOWN, since=91), False),
        (Belief(UNKNOWN, since=90), True),
        (Belief(UNKNOWN, since=0, nudged_at=95), False),
        (Belief(MERGEABLE, since=0), False),
    ],
)
def test_when_rest_is_asked(belief, expected):
    assert needs_nudge(belief, now=100) is expected
