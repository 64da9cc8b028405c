"""The reconciler's pure decisions: protection, and gaps in the delivery log."""

import pytest

from reconcile.jobs.deliveries import has_gap, was_given_up
from reconcile.jobs.protection import verdicts
from reconcile.jobs.protection.verdicts import BranchEvidence, Classic
from store.apply.protection import app_can_bypass
from store.facts.protection import Verdict
from store.tables.queue import Watermark
from store.vocabulary import DAY

NOW = 1_000_000_000


def cases(names, **rows):
    return pytest.mark.parametrize(names, rows.values(), ids=rows)


@cases(
    "evidence, verdict",
    ruleset=(BranchEvidence({1: 2}), Verdict("required", "ruleset", 2)),
    ruleset_with_no_approvals=(BranchEvidence({1: 0}), Verdict("required", "ruleset", 0)),
    the_strictest_counts=(
        BranchEvidence({1: 1, 2: 2}, Classic(3)),
        Verdict("required", "ruleset", 3),
    ),
    one_source_suffices=(
        BranchEvidence({1: 1}, Classic("unreadable")),
        Verdict("required", "ruleset", 1),
    ),
    classic=(BranchEvidence(classic=Classic(1)), Verdict("required", "classic", 1)),
    classic_with_no_approvals=(
        BranchEvidence(classic=Classic(0)),
        Verdict("required", "classic", 0),
    ),
    unreadable_is_not_absent=(
        BranchEvidence(classic=Classic("unreadable")),
        Verdict("unknown", "classic_unreadable"),
    ),
    classic_of_another_kind=(
        BranchEvidence(classic=Classic("no_pull_request")),
        Verdict("not_required", "no_rule"),
    ),
    nothing=(BranchEvidence(), Verdict("not_required", "no_rule")),
    free_plan=(BranchEvidence(plan_lacks_rules=True), Verdict("not_required", "plan_unavailable")),
    no_commits=(BranchEvidence(is_empty=True), Verdict("unknown", "empty_repository")),
)
def test_protection(evidence, verdict):
    assert verdicts.protection(evidence) == verdict


@cases(
    "bypasses, before, expected",
    bound=([False], True, False),
    free=([True, True], False, True),
    one_binding_rule_suffices=([True, None, False], None, False),
    unread_is_not_bound=([True, None], False, None),
    a_warning_outlasts_an_unread_rule=([True, None], True, True),
    no_rule=([], True, None),
)
def test_app_can_bypass(bypasses, before, expected):
    assert app_can_bypass(bypasses, before) is expected


@cases(
    "patterns, expected",
    star=(["main", "*"], True),
    any_depth=(["**/*"], True),
    prefixed=(["main", "release/*"], False),
    none=([], False),
)
def test_admits_any_branch(patterns, expected):
    assert verdicts.admits_any_branch(patterns) is expected


@cases(
    "applied, caught_up, oldest, expected",
    the_log_reaches_the_watermark=(2, 2, 2.5, False),
    a_long_outage_within_the_log=(2.9, 2.9, 2.9, False),
    away_for_longer_than_the_log=(5, 4, 1, True),
    away_for_long_and_the_log_is_empty=(5, 4, None, True),
    a_quiet_app_followed_all_along=(30, 0, 0, False),
    a_quiet_app_with_an_empty_log=(30, 0, None, False),
    the_log_was_cut_short=(1, 0, 0.5, True),
)
def test_has_gap(applied, caught_up, oldest, expected):
    """Times are in days ago."""
    watermark = Watermark(1, NOW - applied * DAY, NOW - caught_up * DAY)
    oldest = None if oldest is None else NOW - oldest * DAY
    assert has_gap(watermark, oldest, 3 * DAY, NOW) is expected


@cases(
    "watermark, expected",
    first_look=(None, False),
    logged_late=(Watermark(1, NOW, NOW), False),
    already_swept_for=(Watermark(1, NOW, NOW, gap_found_at=NOW), True),
    a_new_loss=(Watermark(1, NOW - 1, NOW, gap_found_at=NOW), False),
)
def test_was_given_up(watermark, expected):
    assert was_given_up(watermark, NOW) is expected
