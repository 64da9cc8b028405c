"""Why a pull request has a trigger, or has none, in words."""

import pytest

from hookstate.reports.reasons import caveats, reason_for
from store.tables.pulls import Belief, Merge, Pull

CLEAN = Merge("a" * 40, "b" * 40, "c" * 40, [], True)
CONFLICTS = Merge("a" * 40, "b" * 40, "c" * 40, ["one.py", "two.py"], False)
CONFLICTING = {"belief": Belief("conflicting")}


def a_pull(**fields):
    return Pull(
        **{"repository_id": 1, "number": 1, "node_id": "", "state": "open", "updated_at": 0}
        | {"head_ref": "fix", "head_sha": "a" * 40, "base_ref": "main"}
        | {"from_fork": False, "draft": False}
        | fields
    )


@pytest.mark.parametrize(
    ("fields", "code", "phrase"),
    [
        ({"state": "merged"}, "not_open", "is merged"),
        ({}, "not_read", "has not told"),
        ({"belief": Belief()}, "computing", "UNKNOWN"),
        ({"belief": Belief("mergeable", since=970)}, "settling", "still stands in 90 s"),
        ({"belief": Belief("mergeable"), "mergeability": "mergeable"}, "mergeable", "cleanly"),
        (CONFLICTING | {"merge": CLEAN, "disputed": True}, "disputed", "with main at bbbbbbb"),
        (CONFLICTING | {"last_error": "no common ancestor"}, "unproved", "no common ancestor"),
        ({"merge": CONFLICTS, "trigger_id": "t"}, "conflicting", "one.py, two.py and perhaps more"),
        ({"trigger_id": "t"}, "conflicting", "yet to be made"),
    ],
)
def test_why_there_is_or_is_not_a_trigger(fields, code, phrase):
    reason = reason_for(a_pull(**fields), is_readable=True, settle=120, now=1000)

    assert reason.code == code
    assert phrase in reason.message


def test_lost_access_and_what_stands_in_a_builds_way_are_told():
    assert reason_for(a_pull(), is_readable=False, settle=120, now=0).code == "no_access"

    pull = a_pull(trigger_id="t", from_fork=True, last_error="GitHub answered 500")
    notes = " ".join(caveats(pull, "main", base_moved=True, now=0))
    for phrase in ("GitHub answered 500", "main has moved", "in a fork"):
        assert phrase in notes
