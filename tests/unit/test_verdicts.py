"""The reconciler's pure decisions: protection, failures, quota, and gaps in the delivery log."""

import json
import time

import pytest

from reconcile.github.budget import Budget, must_wait_until
from reconcile.github.failures import Refused, TokenRejected, TooHeavy, Transient, Wait, classify
from reconcile.jobs.deliveries import has_gap, was_given_up
from reconcile.jobs.protection import verdicts
from reconcile.jobs.protection.verdicts import Evidence
from store.facts.protection import Verdict
from store.tables.queue import Watermark
from store.tables.quotas import Quota
from store.vocabulary import DAY, Priority

NOW = 1_000_000_000


def cases(names, **rows):
    return pytest.mark.parametrize(names, rows.values(), ids=rows)


@cases(
    "evidence, verdict",
    ruleset=(Evidence({1: 2}), Verdict("required", "ruleset", 2)),
    ruleset_with_no_approvals=(Evidence({1: 0}), Verdict("required", "ruleset", 0)),
    the_strictest_counts=(Evidence({1: 1, 2: 2}, classic=3), Verdict("required", "ruleset", 3)),
    one_source_suffices=(Evidence({1: 1}, "unreadable"), Verdict("required", "ruleset", 1)),
    classic=(Evidence(classic=1), Verdict("required", "classic", 1)),
    classic_with_no_approvals=(Evidence(classic=0), Verdict("required", "classic", 0)),
    unreadable_is_not_absent=(
        Evidence(classic="unreadable"),
        Verdict("unknown", "classic_unreadable"),
    ),
    classic_of_another_kind=(
        Evidence(classic="no_pull_request"),
        Verdict("not_required", "no_rule"),
    ),
    nothing=(Evidence(), Verdict("not_required", "no_rule")),
    free_plan=(Evidence(plan_lacks_rules=True), Verdict("not_required", "plan_unavailable")),
    no_commits=(Evidence(is_empty=True), Verdict("unknown", "empty_repository")),
)
def test_protection(evidence, verdict):
    assert verdicts.protection(evidence) == verdict


@cases(
    "modes, expected",
    bound=(["never"], False),
    free=(["always", "exempt", "pull_requests_only"], True),
    one_binding_rule_suffices=(["always", None, "never"], False),
    unreadable=(["always", None], None),
)
def test_app_can_bypass(modes, expected):
    assert verdicts.app_can_bypass(modes) is expected


@cases(
    "patterns, expected",
    star=(["main", "*"], True),
    any_depth=(["**/*"], True),
    prefixed=(["main", "release/*"], False),
    none=([], False),
)
def test_admits_any_branch(patterns, expected):
    assert verdicts.admits_any_branch(patterns) is expected


def answer(status, body="", headers=None, *, as_app=False, strikes=0):
    """`body` is a REST message, raw bytes, or a list of GraphQL errors."""
    is_graphql = isinstance(body, list)
    if not isinstance(body, bytes):
        body = json.dumps({"errors" if is_graphql else "message": body}).encode()
    return classify(
        status, headers or {}, body, graphql=is_graphql, as_app=as_app, now=NOW, strikes=strikes
    )


SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(NOW + 900)}
SECONDARY = "You have exceeded a secondary rate limit."


@cases(
    "failure, seconds",
    primary_403=(answer(403, "API rate limit exceeded", SPENT), 900),
    primary_429=(answer(429, "", SPENT), 900),
    reset_already_past=(answer(403, "", SPENT | {"x-ratelimit-reset": "1"}), 1),
    retry_after_comes_first=(answer(403, SECONDARY, SPENT | {"retry-after": "7"}), 7),
    retry_after_alone=(answer(403, "", {"retry-after": "7"}), 7),
    secondary_with_no_advice=(answer(403, SECONDARY), 60),
    secondary_again_and_again=(answer(403, SECONDARY, strikes=2), 240),
    unusable_advice=(answer(429, b"<html>", {"retry-after": "soon"}), 60),
    graphql_spent=(answer(200, [{"type": "RATE_LIMITED"}], SPENT), 900),
    graphql_with_quota_to_spare=(answer(200, [{"type": "RATE_LIMIT"}]), 60),
    graphql_secondary=(answer(200, [{"message": SECONDARY}]), 60),
)
def test_limits_are_waited_out(failure, seconds):
    assert isinstance(failure, Wait)
    assert failure.until == NOW + seconds


@cases(
    "failure, kind",
    ok=(answer(200), type(None)),
    the_last_call_of_the_quota=(answer(200, [], SPENT), type(None)),
    not_modified=(answer(304, b""), type(None)),
    partial_data=(answer(200, [{"type": "NOT_FOUND"}]), type(None)),
    server_error=(answer(500), Transient),
    html=(answer(502, b"<html>"), Transient),
    nonstandard=(answer(520, b""), Transient),
    request_timeout=(answer(408), Transient),
    deeply_nested=(answer(500, b'{"a":' + b"[" * 100_000), Transient),
    expired_token=(answer(401, "Bad credentials"), TokenRejected),
    graphql_502=(answer(502, []), TooHeavy),
    graphql_504=(answer(504, []), TooHeavy),
    graphql_resources=(answer(200, [{"type": "RESOURCE_LIMITS_EXCEEDED"}]), TooHeavy),
)
def test_what_is_retried(failure, kind):
    assert type(failure) is kind


@cases(
    "failure, cause",
    bad_key=(answer(401, as_app=True), "credentials"),
    bad_app_id=(answer(404, "Integration not found", as_app=True), "credentials"),
    suspended=(answer(403, "This installation has been suspended"), "suspended"),
    plan=(answer(403, "Upgrade to GitHub Pro or make this repository public"), "plan"),
    permission=(answer(403, "Resource not accessible by integration"), "forbidden"),
    missing=(answer(404, "Not Found"), "not_found"),
    a_name_is_not_a_limit=(answer(404, "No branch abuse-reports"), "not_found"),
    retired_version=(answer(410), "other"),
)
def test_what_is_refused_for_good(failure, cause):
    assert isinstance(failure, Refused)
    assert failure.reason == cause


def test_a_message_is_fit_to_store():
    assert str(answer(500, "a\x00b\x1b" + "c" * 9999)) == "GitHub answered 500: ab" + "c" * 196


def quota(remaining=1000, reset_at=NOW + 60, **fields):
    return Quota(1, "core", limit=1000, remaining=remaining, reset_at=reset_at, **fields)


@cases(
    "known, in_flight, lowest_served",
    fresh=(quota(), 0, Priority.DAILY),
    just_over_half=(quota(501), 0, Priority.SWEEP),
    half=(quota(500), 0, Priority.REQUESTED),
    calls_in_flight_count=(quota(501), 1, Priority.REQUESTED),
    low=(quota(100), 0, Priority.CONFLICTS),
    the_last_call=(quota(1), 0, Priority.VERIFY),
    spent=(quota(0), 0, None),
    renewed=(quota(0, reset_at=NOW), 0, Priority.DAILY),
    blocked=(quota(blocked_until=NOW + 1), 0, None),
    never_told=(Quota(1, "core"), 0, Priority.DAILY),
)
def test_who_may_spend_quota(known, in_flight, lowest_served):
    priorities = range(Priority.VERIFY, Priority.DAILY + 1)
    served = [each for each in priorities if not must_wait_until(known, each, in_flight, NOW)]
    assert served == [p for p in priorities if lowest_served is not None and p <= lowest_served]


@cases("is_secondary, blocked", primary=(False, {"core"}), secondary=(True, {"core", "graphql"}))
def test_which_quotas_a_limit_blocks_in_every_process(is_secondary, blocked):
    here, elsewhere = Budget(1, time.time), Budget(1, time.time)
    here.note_failure("core", Wait("", NOW, is_secondary=is_secondary))
    elsewhere.learn(here.known())
    assert {each.resource for each in elsewhere.known() if each.blocked_until == NOW} == blocked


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
