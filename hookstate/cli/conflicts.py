"""`hookstate conflicts`."""

from typing import get_args

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import note, print_json, print_table
from store.vocabulary import DEFAULT_FACTORY, TriggerFilter
lazy from hookstate.connections import RECONCILING_IS_OFF
lazy from hookstate.reports.wording import some_of
lazy from store.queries import pulls, repositories, triggers

FILES_SHOWN, DISPUTED_SHOWN = 2, 20


@click.command()
@click.option(
    "--state", type=click.Choice(get_args(TriggerFilter)), default="live", show_default=True
)
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository.")
@json_option
@with_store
async def conflicts(opened: Opened, state: TriggerFilter, repo: str | None, as_json: bool) -> None:
    """List conflict triggers."""
    if repo:
        await opened.store.read(repositories.find, DEFAULT_FACTORY, repo)
    found = [
        view for _, view in await opened.store.scan(triggers.page, DEFAULT_FACTORY, state, repo)
    ]
    disputed = []
    if state != "ended":
        disputed = await opened.store.scan(pulls.disputed, DEFAULT_FACTORY, repo)
    if as_json:
        print_json({"data": found, "disputed": disputed})
        return
    print_table(
        ("Pull request", "Head", "Commit", "Base", "Files", "Detected", "State", "Trigger"),
        (
            (
                f"{each.repository}#{each.pull_request}",
                each.head_ref,
                each.head_sha[:7],
                each.base_ref,
                _files(each.conflicting_files, is_complete=each.conflicting_files_complete),
                each.detected_at,
                each.end_reason or each.state,
                each.id,
            )
            for each in found
        ),
        empty="No conflicts." if state == "all" else f"No {state} conflicts.",
    )
    if disputed:
        names = some_of([f"{each.repository}#{each.number}" for each in disputed], DISPUTED_SHOWN)
        note(f"Disputed (GitHub says CONFLICTING, but the merge is clean): {names}")
    if not found and opened.settings.app_id is None:
        note(f"hookstate: {RECONCILING_IS_OFF}")


def _files(names: list[str], *, is_complete: bool) -> str:
    has_more = len(names) > FILES_SHOWN or not is_complete
    return ", ".join(names[:FILES_SHOWN]) + (", …" if has_more else "") if names else "not proved"
