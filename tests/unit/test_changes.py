"""How an event's `before` and `after` are put into words."""

import pytest

from hookstate.reports.changes import describe

REVIEWS = {"type": "pull_request", "parameters": {"required_approving_review_count": 1}}
SETTINGS = {
    "enforcement": "active",
    "conditions": {"ref_name": {"include": ["~DEFAULT_BRANCH"], "exclude": []}},
    "rules": [REVIEWS, {"type": "deletion", "parameters": None}],
    "bypassActors": [],
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "guard"),
        ({"enforcement": "evaluate"}, "guard: enforcement active → evaluate"),
        ({"rules": [REVIEWS]}, "guard: rule: removed deletion"),
        (
            {"conditions": {"ref_name": {"include": ["~DEFAULT_BRANCH"], "exclude": ["main"]}}},
            "guard: exclude: added main",
        ),
        (
            {"bypassActors": [{"actor_type": "Team", "actor_id": 7, "bypass_mode": "always"}]},
            "guard: bypass actors: added Team 7 always",
        ),
        pytest.param({"bypassActors": None, "rules": None}, "guard", id="unseen-is-not-removed"),
    ],
)
def test_a_ruleset_edit(change, words):
    data = {"name": "guard", "before": SETTINGS, "after": SETTINGS | change}

    assert describe("ruleset.edited", data) == words


@pytest.mark.parametrize(
    ("event_type", "data", "words"),
    [
        ("repository.default_branch_changed", {"before": None, "after": "main"}, "none → main"),
        (
            "ruleset.edited",
            {"name": "guard", "before": {}, "after": {"bypassActors": [{"actor_type": "Team"}]}},
            "guard: bypass actors, not shown before: Team",
        ),
        pytest.param("ruleset.edited", {"name": "guard"}, "guard", id="ruleset-from-0.1"),
        pytest.param(
            "conflict.detected",
            {"headRef": "a", "baseRef": "b"},
            "a with b",
            id="conflict-from-0.1",
        ),
    ],
)
def test_absent_values(event_type, data, words):
    assert describe(event_type, data) == words
