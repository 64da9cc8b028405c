"""`hookstate explain`."""

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.errors import Mistake
from hookstate.reports.targets import parse_target
from hookstate.reports.wording import ago, spoken
from hookstate.terminal import note, print_json, print_table, say
from store.errors import NotFound
from store.vocabulary import DEFAULT_FACTORY
lazy from hookstate.connections import RECONCILING_IS_OFF
lazy from hookstate.reports import explanations
lazy from hookstate.reports.explanations import PullExplanation, RepositoryExplanation
lazy from hookstate.reports.history import Step
lazy from store.db.reader import Reader
lazy from store.views.pulls import TriggerView


@click.command(short_help="Show why a repository or a pull request is as it is.")
@click.argument("target", metavar="OWNER/NAME[#N]")
@json_option
@with_store
async def explain(opened: Opened, target: str, as_json: bool) -> None:
    """Show a repository's state and what changed it, or why a pull request has a trigger or none.

    A GitHub address will do as well.
    """
    settings, store = opened.settings, opened.store
    named = parse_target(target)
    if not named.is_full_name:
        raise Mistake("name a repository as acme/web, or a pull request as 'acme/web#42'")
    name, number = named

    def read(db: Reader) -> PullExplanation | RepositoryExplanation:
        if number:
            return explanations.of_pull(db, DEFAULT_FACTORY, name, number, settings.settle_seconds)
        return explanations.of_repository(db, DEFAULT_FACTORY, name, settings.required_permissions)

    try:
        explanation = await store.scan(read)
    except NotFound as error:
        raise Mistake(f"{error}; check it, or run `hookstate reconcile --repo {name}`") from None

    if as_json:
        print_json({"data": explanation})
        return
    if isinstance(explanation, explanations.PullExplanation):
        _print_pull(explanation)
    else:
        _print_repository(explanation)
    say()
    _print_timeline(explanation.timeline)
    if settings.app_id is None:
        note(f"hookstate: {RECONCILING_IS_OFF}")


def _print_pull(explanation: PullExplanation) -> None:
    pull = explanation.pull_request
    say(
        f"{pull.repository}#{pull.number} ({pull.state}): "
        f"{pull.head_ref} at {pull.head_sha[:7]} into {pull.base_ref}"
    )
    say()
    for line in (explanation.reason.message, *explanation.notes):
        say(line)
    if ended := [trigger for trigger in explanation.triggers if trigger.ended_at]:
        last = ended[-1]
        say(f"Trigger {last.id} ended {ago(last.ended_at)} as {last.end_reason}.")
    for trigger in explanation.triggers:
        if trigger.state == "live" and trigger.merge_base_sha:
            _print_proof(trigger)


def _print_proof(trigger: TriggerView) -> None:
    say()
    say(f"Head        {trigger.head_sha}")
    say(f"Base        {trigger.base_sha}")
    say(f"Merge base  {trigger.merge_base_sha}")
    if claim := trigger.claim:
        holder = claim.holder or "another factory"
        say(f"Claimed by  {holder} until {claim.expires_at:%H:%M} UTC, attempt {claim.attempt}")
    say("Conflicting files" + (":" if trigger.conflicting_files_complete else " include:"))
    for path in trigger.conflicting_files:
        say(f"  {path}")


def _print_repository(explanation: RepositoryExplanation) -> None:
    access = explanation.access
    holder, protection = access.installation, access.protection
    say(f"{access.repository}: {access.status}")
    if holder:
        state = f"{holder.status}; read {ago(holder.checked_at)}"
        say(f"  Installation    {holder.id} on {holder.account}, {state}")
        say(f"  Default branch  {access.default_branch or 'not known'}")
        rule = f"{spoken(protection.pull_request)} ({spoken(protection.reason)})"
        say(f"  Pull request    {rule}; read {ago(protection.checked_at)}")
        if protection.rulesets:
            say(f"  Rulesets        {', '.join(each.name for each in protection.rulesets)}")
    for finding in access.findings:
        say()
        say(f"{finding.level}  {finding.message}")
        say(f"      Fix: {finding.fix} {finding.url or ''}".rstrip())
    say()
    print_table(
        ("Open", "Head", "Base", "Mergeability", "Read", "Trigger"),
        (
            (
                f"#{pull.number}",
                pull.head_ref,
                pull.base_ref,
                ("disputed" if pull.disputed else pull.mergeability)
                + (", awaiting a recheck" if pull.recheck_pending else ""),
                ago(pull.checked_at),
                pull.conflict_trigger_id,
            )
            for pull in explanation.pull_requests
        ),
        empty="No open pull requests.",
    )
    if (more := explanation.open_pull_requests - len(explanation.pull_requests)) > 0:
        say(f"and {more:,} more; `hookstate conflicts --repo {access.repository}` lists triggers.")


def _print_timeline(timeline: list[Step]) -> None:
    print_table(
        ("When", "Kind", "What", "By", "Detail", "Delivery"),
        ((s.at, s.kind, s.what, s.actor, _detail(s), s.delivery_id) for s in timeline),
        empty="No deliveries or events are kept for it.",
    )


def _detail(step: Step) -> str | None:
    return f"#{step.pull_request} {step.detail}" if step.pull_request else step.detail or None
