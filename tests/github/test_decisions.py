"""What a bad answer from GitHub means, and who may spend quota."""

import json
from collections import Counter

import pytest

from reconcile.github.failures import (
    Refused,
    TokenRejected,
    TooHeavy,
    Transient,
    UnknownField,
    Unreachable,
    Wait,
    classify,
)
from reconcile.github.limits import SHARES, MinuteLimits, hourly_wait, summed
from store.tables.quotas import Quota, Spent, untouched_quotas
from store.vocabulary import Priority

NOW = 1_000_000_000


def cases(names, **rows):
    return pytest.mark.parametrize(names, rows.values(), ids=rows)


def answer(status, body="", headers=None, *, data=None, as_app=False, strikes=0):
    """`body` is a REST message, raw bytes, or a list of GraphQL errors."""
    is_graphql = isinstance(body, list)
    if not isinstance(body, bytes):
        body = json.dumps({"errors" if is_graphql else "message": body, "data": data}).encode()
    return classify(
        status, headers or {}, body, graphql=is_graphql, as_app=as_app, now=NOW, strikes=strikes
    )


SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(NOW + 900)}
SECONDARY = "You have exceeded a secondary rate limit."
WENT_WRONG = {"message": "Something went wrong while executing your query."}
NO_SUCH_FILE = {"type": "NOT_FOUND", "message": "Could not resolve 'rate limit/timeout.py'."}
NO_SUCH_FIELD = "Field 'rules' doesn't exist on type 'Ref'"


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
    the_last_call_of_the_quota=(answer(200, [], SPENT, data={}), type(None)),
    not_modified=(answer(304, b""), type(None)),
    partial_data=(answer(200, [{"type": "NOT_FOUND"}], data={}), type(None)),
    a_file_name_is_no_failure=(answer(200, [NO_SUCH_FILE], data={}), type(None)),
    one_node_went_wrong=(answer(200, [WENT_WRONG | {"path": ["nodes", 1]}], data={}), type(None)),
    the_query_went_wrong=(answer(200, [WENT_WRONG]), TooHeavy),
    missing_field=(answer(200, [{"message": NO_SUCH_FIELD}]), UnknownField),
    no_data=(answer(200, [{"message": "no"}]), Transient),
    a_proxys_404=(answer(404, b"<html>"), Unreachable),
    wrong_clock=(answer(401, "'Issued at' claim ('iat') is wrong", as_app=True), TokenRejected),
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
    bad_key=(answer(401, "Bad JWT", as_app=True), "credentials"),
    bad_app_id=(answer(404, "Integration not found", as_app=True), "credentials"),
    suspended=(answer(403, "This installation has been suspended"), "suspended"),
    plan=(answer(403, "Upgrade to GitHub Pro or make this repository public"), "plan"),
    permission=(answer(403, "Resource not accessible by integration"), "forbidden"),
    missing=(answer(404, "Not Found"), "not_found"),
    a_name_is_not_a_limit=(answer(404, "No branch abuse-reports"), "not_found"),
    retired_version=(answer(410, "Gone"), "other"),
    allow_list=(answer(403, "The abuse-ch organization has an IP allow list"), "other"),
    forbidden_query=(answer(200, [{"type": "FORBIDDEN"}]), "other"),
)
def test_what_is_refused_for_good(failure, cause):
    assert isinstance(failure, Refused)
    assert failure.reason == cause


def test_a_message_is_fit_to_store():
    assert str(answer(500, "a\x00b\x1b" + "c" * 9999)) == "GitHub answered 500: ab" + "c" * 396


@pytest.mark.parametrize("errors", ['"too old"', '["too old"]', '[{"message": "too old"}]'])
def test_the_reason_is_kept_in_every_form(errors):
    failure = answer(422, b'{"message": "No.", "errors": %s}' % errors.encode())
    assert str(failure) == "GitHub answered 422: No. too old"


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
    served = [each for each in priorities if not hourly_wait(known, each, in_flight, NOW)]
    assert served == [p for p in priorities if lowest_served is not None and p <= lowest_served]


@cases(
    "rest, graphql, lowest_served",
    idle=((0, 0), (0, 0), Priority.DAILY),
    just_under_half=((800, 15), (999, 29), Priority.DAILY),
    half_of_the_time=((0, 0), (8, 30), Priority.REQUESTED),
    half_of_the_queries=((0, 0), (1000, 1), Priority.REQUESTED),
    rest_takes_time_too=((100, 35), (5, 20), Priority.CONFLICTS),
    a_last_slow_conflict_check=((0, 0), (12, 52), Priority.VERIFY),
)
def test_who_may_spend_the_minute(rest, graphql, lowest_served):
    quotas = {
        name: Quota(1, name, last_minute=(Spent(NOW, Priority.SWEEP, *spent),))
        for name, spent in (("core", rest), ("graphql", graphql))
    }
    used = MinuteLimits().share_used(quotas, "graphql")
    served = [each for each, share in SHARES.items() if used < share.shared]
    assert max(served, default=Priority.VERIFY) == lowest_served
    assert MinuteLimits().has_room(quotas, "graphql", lowest_served)


@pytest.mark.parametrize("busy", [Priority.VERIFY, Priority.CONFLICTS, Priority.SWEEP])
def test_no_steady_work_starves_another_kind(busy):
    limits, seconds = MinuteLimits(), Counter()
    quotas = untouched_quotas(1)
    others = {Priority.VERIFY, Priority.CONFLICTS, Priority.REQUESTED, Priority.SWEEP} - {busy}
    graphql = quotas["graphql"]
    for now in range(300):
        graphql.last_minute = summed(graphql.last_minute, now)
        # Each second the busy one takes all that it may, and then each other tries one call.
        while limits.has_room(quotas, "graphql", busy):
            graphql.last_minute += (limits.cost(busy, 0.5, now),)
        for priority in others:
            if limits.has_room(quotas, "graphql", priority):
                graphql.last_minute += (limits.cost(priority, 0.5, now),)
                seconds[priority] += 0.5
        assert limits.share_used(quotas, "graphql") < 1
    assert min(seconds[each] for each in others) >= 10, seconds
