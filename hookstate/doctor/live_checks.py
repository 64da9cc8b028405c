"""The verdicts on what was tried on the real App. Pure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from hookstate.doctor.checks import Check, Status
from hookstate.doctor.live_probe import Dates, Logged, Trial
from hookstate.doctor.probe import DeliveryOutcome, Probe, Webhook
from hookstate.doctor.queries import Query
from hookstate.reports.wording import ago, counted
from hookstate.setup.manifest import NO_ADDRESS
from reconcile.conflicts.second_opinion import Opinion
from reconcile.github.failures import GitHubError, Refused, UnknownField
from reconcile.jobs.protection.compare import Comparison
from store.vocabulary import DAY

# A delivery may be logged minutes late, and GitHub keeps it for three days.
LOGGED_AFTER_SECONDS, LOGGED_FOR_SECONDS = 900, 2 * DAY
# An event and its delivery are dated by different machines.
DATING_SLACK_SECONDS = 60
REPORT = "Please report it to hookstate's maintainers, with this line."


class CheckResult(NamedTuple):
    status: Status
    message: str
    fix: str | None = None


def live_checks(
    found: Probe, logged: Logged | GitHubError, trial: Trial | None, now: float
) -> Iterator[Check]:
    if isinstance(found.webhook, Webhook) and found.webhook.url:
        is_only_source = found.webhook.url == NO_ADDRESS
        if not isinstance(found.attempts, GitHubError):
            verdict = delivery_log(found.attempts, _events(trial), now, is_only_source)
            yield Check("Delivery log", *verdict)
            yield _check("Logged payloads", logged, lambda it: payloads(it, is_only_source))
    yield _check("GraphQL queries", trial and trial.queries, queries)
    yield _check("Protection by GraphQL", trial and trial.protection, protection)
    yield _check("Timestamps", trial and trial.dates, timestamps)
    yield _check("Merges", trial and trial.merges, merges)


def _check[T](name: str, found: T | GitHubError | None, judge: Callable[[T], CheckResult]) -> Check:
    if found is None:
        return Check(name, "skip", "There is no repository to try it on.")
    return Check(name, *(_untested(found) if isinstance(found, GitHubError) else judge(found)))


def delivery_log(
    attempts: Sequence[DeliveryOutcome],
    events: dict[datetime, str],
    now: float,
    is_only_source: bool,
) -> CheckResult:
    """`events` are those that GitHub must have sent a delivery for."""
    newest = max((each.delivered_at.timestamp() for each in attempts), default=0)
    for at in sorted(events, reverse=True):
        is_due = LOGGED_AFTER_SECONDS < now - at.timestamp() < LOGGED_FOR_SECONDS
        if is_due and newest < at.timestamp() - DATING_SLACK_SECONDS:
            return CheckResult(
                "fail" if is_only_source else "warn",
                f"{events[at]} {ago(at)}, but GitHub has logged no delivery since. "
                "Changes are found only by sweeps, minutes late.",
                "In the App's settings, make the webhook active and give it a public address.",
            )
    if not attempts:
        return CheckResult("skip", "Nothing has happened lately that GitHub would log.")
    return CheckResult("pass", "GitHub logs deliveries.")


def payloads(logged: Logged, is_only_source: bool) -> CheckResult:
    if not (missing := sum(each.payload is None for each in logged)):
        if not any(each.has_failed for each in logged):
            return CheckResult("skip", "No delivery has failed lately, and only those are fetched.")
        return CheckResult(
            "pass", "GitHub keeps them, so a delivery that never arrived is recovered."
        )
    lacking = f"GitHub has logged no payload for {missing} of the {len(logged)} tried"
    if is_only_source:
        return CheckResult(
            "fail",
            f"{lacking}, so with no public address changes are found only by sweeps, minutes late.",
            "Give the App's webhook an address that reaches hookstate; a tunnel will do.",
        )
    return CheckResult(
        "warn",
        f"{lacking}, so a delivery that never arrived is made up for by a sweep, minutes late.",
        "Keep hookstate reachable, or shorten HOOKSTATE_PULLS_INTERVAL.",
    )


def queries(tried: Sequence[tuple[Query, GitHubError | None]]) -> CheckResult:
    refused = [(query, failure) for query, failure in tried if isinstance(failure, Refused)]
    if needed := [(query, failure) for query, failure in refused if not query.has_fallback]:
        purposes = ", ".join(dict.fromkeys(query.purpose for query, _ in needed))
        _, failure = needed[0]
        fix = "That is GitHub's own reason. Put it right there."
        if isinstance(failure, UnknownField):
            fix = f"Upgrade Enterprise Server. If this is not one: {REPORT}"
        return CheckResult("fail", f"These will not work: {purposes}. {failure}", fix)
    if refused:
        query, failure = refused[0]
        message = f"REST stands in for {query.purpose}, at some calls for each repository."
        fix = "Upgrade Enterprise Server, or lengthen HOOKSTATE_PROTECTION_INTERVAL."
        return CheckResult("warn", f"{message} {failure}", fix)
    if failures := [failure for _, failure in tried if failure]:
        return _untested(failures[0])
    return CheckResult("pass", f"GitHub accepts all {len(tried)}.")


def protection(found: Sequence[Comparison]) -> CheckResult:
    if not found:
        return CheckResult("skip", "The sample has nothing that sweeps take on GraphQL's word.")
    if differences := " ".join(
        f"In {each.repository}, {each.what}: {each.graphql} by GraphQL, {each.rest} by REST."
        for each in found
        if each.graphql != each.rest
    ):
        message = f"{differences} Sweeps believe GraphQL, so access reports may be wrong."
        return CheckResult(
            "fail", message, f"Run doctor again, in case it had just changed. {REPORT}"
        )
    compared = " and ".join(sorted({each.what for each in found}))
    return CheckResult("pass", f"In a sample, REST agrees on {compared}.")


def timestamps(found: Sequence[Dates]) -> CheckResult:
    if not found:
        return CheckResult("skip", "There is no open pull request.")
    for each in found:
        before, after = each.by_graphql
        if not before <= each.by_rest <= after:
            source, at = "REST", each.by_rest
        elif each.by_webhook and each.by_webhook > after:
            source, at = "a webhook", each.by_webhook
        else:
            continue
        return CheckResult(
            "warn",
            f"{each.name} was updated at {at:%FT%TZ} by {source}, but at {after:%FT%TZ} "
            "by GraphQL. Reads that seem to lag are repeated, so conflicts are found late.",
            f"Run doctor again in a minute, in case the API was lagging. {REPORT}",
        )
    return CheckResult("pass", f"They agree on {counted(len(found), 'pull request')}.")


def merges(found: Mapping[str, Opinion]) -> CheckResult:
    if not found:
        return CheckResult("skip", "GitHub has judged no open pull request.")
    for pull, each in found.items():
        if each.error:
            message = f"{pull} could not be merged, so it can get no trigger: {each.error}"
            return CheckResult("warn", message, "Check that the App may read contents.")
        if each.ours != each.github:
            return CheckResult(
                "warn",
                f"GitHub calls {pull} {each.github}, and hookstate's own merge "
                f"{each.ours}. It gets no trigger while they differ.",
                "GitHub's answer may be stale, or about a lower layer of a stack. "
                f"If `git merge` agrees with GitHub: {REPORT}",
            )
    return CheckResult(
        "pass", f"Ours agree with GitHub's on {counted(len(found), 'pull request')}."
    )


def _events(trial: Trial | None) -> dict[datetime, str]:
    if trial is None or isinstance(trial.installed_at, GitHubError):
        return {}
    dates = [] if isinstance(trial.dates, GitHubError) else trial.dates
    opened = {each.created_at: f"{each.name} was opened" for each in dates}
    since_installing = {at: what for at, what in opened.items() if at > trial.installed_at}
    return since_installing | {trial.installed_at: "The App was installed"}


def _untested(failure: GitHubError) -> CheckResult:
    return CheckResult("warn", f"It could not be tested: {failure}", "Run doctor again later.")
