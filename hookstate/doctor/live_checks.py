"""The verdicts on what was tried on the real App. Pure."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from hookstate.doctor.checks import Check
from hookstate.doctor.live_probe import Dates, Payloads, Trial
from hookstate.doctor.probe import Attempt, Probe, Webhook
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


def live_checks(
    found: Probe, payloads: Payloads | GitHubError, trial: Trial | None, now: float
) -> Iterator[Check]:
    address = found.webhook.url if isinstance(found.webhook, Webhook) else None
    if address and not isinstance(found.attempts, GitHubError):
        is_only_source = address == NO_ADDRESS
        yield delivery_log(found.attempts, _events(trial), now, is_only_source=is_only_source)
        yield logged_payloads(payloads, is_only_source=is_only_source)
    if trial:
        yield queries(trial.queries)
        yield protection(trial.protection)
        yield timestamps(trial.dates)
        yield merges(trial.merges, trial.repository)
    else:
        for name in ("GraphQL queries", "Protection by GraphQL", "Timestamps", "Merges"):
            yield Check(name, "skip", "There is no repository to try it on.")


def delivery_log(
    attempts: Sequence[Attempt], events: dict[datetime, str], now: float, *, is_only_source: bool
) -> Check:
    """`events` are those that GitHub must have sent a delivery for."""
    check = partial(Check, "Delivery log")
    newest = max((each.delivered_at.timestamp() for each in attempts), default=0)
    for at in sorted(events, reverse=True):
        is_due = LOGGED_AFTER_SECONDS < now - at.timestamp() < LOGGED_FOR_SECONDS
        if is_due and newest < at.timestamp() - DATING_SLACK_SECONDS:
            return check(
                "fail" if is_only_source else "warn",
                f"{events[at]} {ago(at)}, but GitHub has logged no delivery since. "
                "Changes are found only by sweeps, minutes late.",
                "In the App's settings, make the webhook active and give it a public address.",
            )
    if not attempts:
        return check("skip", "Nothing has happened lately that GitHub would log.")
    return check("pass", "GitHub logs deliveries.")


def logged_payloads(payloads: Payloads | GitHubError, *, is_only_source: bool) -> Check:
    check = partial(Check, "Logged payloads")
    if isinstance(payloads, GitHubError):
        return _untested("Logged payloads", payloads)
    if not (missing := sum(each.payload is None for each in payloads)):
        if not any(each.has_failed for each in payloads):
            return check("skip", "No delivery has failed lately, and only those are fetched.")
        return check("pass", "GitHub keeps them, so a delivery that never arrived is recovered.")
    lacking = f"GitHub has logged no payload for {missing} of the {len(payloads)} tried"
    if is_only_source:
        return check(
            "fail",
            f"{lacking}, so with no public address changes are found only by sweeps, minutes late.",
            "Give the App's webhook an address that reaches hookstate; a tunnel will do.",
        )
    return check(
        "warn",
        f"{lacking}, so a delivery that never arrived is made up for by a sweep, minutes late.",
        "Keep hookstate reachable, or shorten HOOKSTATE_PULLS_INTERVAL.",
    )


def queries(tried: Sequence[tuple[Query, GitHubError | None]]) -> Check:
    check = partial(Check, "GraphQL queries")
    failed = [(query, failure) for query, failure in tried if failure]
    refused = [(query, failure) for query, failure in failed if isinstance(failure, Refused)]
    if needed := [(query, failure) for query, failure in refused if not query.has_fallback]:
        purposes = ", ".join(dict.fromkeys(query.purpose for query, _ in needed))
        _, failure = needed[0]
        fix = "That is GitHub's own reason. Put it right there."
        if isinstance(failure, UnknownField):
            fix = f"Upgrade Enterprise Server. If this is not one: {REPORT}"
        return check("fail", f"These will not work: {purposes}. {failure}", fix)
    if refused:
        query, failure = refused[0]
        message = f"REST stands in for {query.purpose}, at some calls for each repository."
        fix = "Upgrade Enterprise Server, or lengthen HOOKSTATE_PROTECTION_INTERVAL."
        return check("warn", f"{message} {failure}", fix)
    if failed:
        return _untested("GraphQL queries", failed[0][1])
    return check("pass", f"GitHub accepts all {len(tried)}.")


def protection(found: Sequence[Comparison] | GitHubError) -> Check:
    name = "Protection by GraphQL"
    if isinstance(found, GitHubError):
        return _untested(name, found)
    if not found:
        return Check(name, "skip", "The sample has nothing that sweeps take on GraphQL's word.")
    if not (differing := [each for each in found if each.graphql != each.rest]):
        compared = " and ".join(sorted({each.what for each in found}))
        return Check(name, "pass", f"In a sample, REST agrees on {compared}.")
    told = " ".join(
        f"In {each.repository}, {each.what}: {each.graphql} by GraphQL, {each.rest} by REST."
        for each in differing
    )
    message = f"{told} Sweeps believe GraphQL, so access reports may be wrong."
    return Check(name, "fail", message, f"Run doctor again, in case it had just changed. {REPORT}")


def timestamps(found: Sequence[Dates] | GitHubError) -> Check:
    name = "Timestamps"
    if isinstance(found, GitHubError):
        return _untested(name, found)
    if not found:
        return Check(name, "skip", "There is no open pull request.")
    for each in found:
        before, after = each.by_graphql
        others = {
            "REST": each.by_rest if not before <= each.by_rest <= after else None,
            "a webhook": each.by_webhook if each.by_webhook and each.by_webhook > after else None,
        }
        for source, at in others.items():
            if at:
                return Check(
                    name,
                    "warn",
                    f"{each.name} was updated at {at:%FT%TZ} by {source}, but at {after:%FT%TZ} "
                    "by GraphQL. Reads that seem to lag are repeated, so conflicts are found late.",
                    f"Run doctor again in a minute, in case the API was lagging. {REPORT}",
                )
    return Check(name, "pass", f"They agree on {counted(len(found), 'pull request')}.")


def merges(found: Sequence[Opinion] | GitHubError, repository: str) -> Check:
    name = "Merges"
    if isinstance(found, GitHubError):
        return _untested(name, found)
    if not found:
        return Check(name, "skip", "GitHub has judged no open pull request.")
    for each in found:
        pull = f"{repository}#{each.number}"
        if each.error:
            message = f"{pull} could not be merged, so it can get no trigger: {each.error}"
            return Check(name, "warn", message, "Check that the App may read contents.")
        if each.ours != each.github:
            return Check(
                name,
                "warn",
                f"GitHub calls {pull} {each.github}, and hookstate's own merge "
                f"{each.ours}. It gets no trigger while they differ.",
                "GitHub's answer may be stale, or about a lower layer of a stack. "
                f"If `git merge` agrees with GitHub: {REPORT}",
            )
    return Check(
        name, "pass", f"Ours agree with GitHub's on {counted(len(found), 'pull request')}."
    )


def _events(trial: Trial | None) -> dict[datetime, str]:
    if trial is None or isinstance(trial.installed_at, GitHubError):
        return {}
    dates = [] if isinstance(trial.dates, GitHubError) else trial.dates
    opened = {each.created_at: f"{each.name} was opened" for each in dates}
    since_installing = {at: what for at, what in opened.items() if at > trial.installed_at}
    return since_installing | {trial.installed_at: "The App was installed"}


def _untested(name: str, failure: GitHubError) -> Check:
    return Check(name, "warn", f"It could not be tested: {failure}", "Run doctor again later.")
