"""`hookstate explain`."""

import re
from typing import TYPE_CHECKING

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.errors import Mistake
from hookstate.terminal import note, print_json, print_table, say
from store.errors import NotFound
from store.vocabulary import DEFAULT_FACTORY

if TYPE_CHECKING:
    from hookstate.reports.explanations import PullExplanation, RepositoryExplanation, Step

_TARGET = re.compile(r"(?P<name>[\w.-]+/[\w.-]+)(?:#(?P<number>[0-9]{1,18}))?")


@click.command()
@click.argument("target", metavar="OWNER/NAME[#N]")
@json_option
@with_store
async def explain(opened: Opened, target: str, as_json: bool) -> None:
    """Tell the story of a repository, or why a pull request has a trigger or has none."""
    from hookstate.connections import RECONCILING_IS_OFF
    from hookstate.reports import explanations

    settings, store = opened
    named = _TARGET.fullmatch(target.strip())
    if named is None:
        raise Mistake("name a repository as acme/web, or a pull request as 'acme/web#42'")
    name, required = named["name"], settings.required_permissions
    explanation: PullExplanation | RepositoryExplanation
    try:
        if named["number"]:
            explanation = await store.scan(
                explanations.of_pull, name, int(named["number"]), settings
            )
        else:
            explanation = await store.scan(
                explanations.of_repository, DEFAULT_FACTORY, name, required
            )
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


def _print_pull(explanation: "PullExplanation") -> None:
    from hookstate.reports.wording import ago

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


def _print_repository(explanation: "RepositoryExplanation") -> None:
    from hookstate.reports.wording import ago, spoken

    access, holder, protection = (
        explanation.access,
        explanation.access.installation,
        explanation.access.protection,
    )
    say(f"{access.repository}: {access.status}")
    if holder:
        state = f"{holder.status}; read {ago(holder.checked_at)}"
        say(f"  Installation    {holder.id} on {holder.account}, {state}")
        say(f"  Default branch  {access.default_branch or 'not known'}")
        rule = f"{spoken(protection.pull_request)} ({spoken(protection.reason)})"
        say(f"  Pull request    {rule}; read {ago(protection.checked_at)}")
    for finding in access.findings:
        say()
        say(f"{finding.level}  {finding.message}")
        say(f"      Fix: {finding.fix}")
    say()
    print_table(
        ("Open", "Head", "Base", "Mergeability", "Read", "Trigger"),
        (
            (
                f"#{pull.number}",
                pull.head_ref,
                pull.base_ref,
                pull.mergeability,
                ago(pull.checked_at),
                pull.conflict_trigger_id,
            )
            for pull in explanation.pull_requests
        ),
        empty="No open pull requests.",
    )
    if (more := explanation.open_pull_requests - len(explanation.pull_requests)) > 0:
        say(f"and {more:,} more; `hookstate conflicts --repo {access.repository}` lists triggers.")


def _print_timeline(timeline: "list[Step]") -> None:
    print_table(
        ("When", "Kind", "What", "Detail", "Delivery"),
        ((s.at, s.kind, s.what, s.detail or None, s.delivery_id) for s in timeline),
        empty="No deliveries or events are kept for it.",
    )
