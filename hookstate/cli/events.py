"""`hookstate events`."""

import json
from collections.abc import AsyncIterator
from typing import get_args

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.cli.listing import BATCH, choices_option, csv_option, print_list
from hookstate.errors import Mistake
from hookstate.reports.targets import parse_target
from hookstate.terminal import note
from hookstate.times import parse_since
from store.vocabulary import DEFAULT_FACTORY, EventType
lazy from hookstate.reports.history import event_step
lazy from store.queries import events as feed
lazy from store.queries import repositories
lazy from store.tables.feed import Event
lazy from store.views.events import event_view

LATEST_IN_A_TABLE = 50
COLUMNS = ("Id", "When", "Type", "Repository", "Pull request", "Actor", "Source", "Change")


@click.command()
@choices_option("--type", "types", get_args(EventType), "Only these, such as ruleset.edited.")
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository.")
@click.option("--since", metavar="WHEN", help="A time, a date, or so long ago: 12h, 7d.")
@click.option("--limit", type=click.IntRange(1, 100_000), metavar="N", help="Only the latest N.")
@json_option
@csv_option
@with_store
async def events(
    opened: Opened,
    types: list[EventType],
    repo: str | None,
    since: str | None,
    limit: int | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    """List what changed and who changed it, oldest first.

    With no --since or --limit, a table has the latest 50; JSON and CSV have all.
    """
    store, repo = opened.store, repo and parse_target(repo).name
    try:
        start = parse_since(since, store.clock()) if since else 0
    except ValueError as error:
        raise Mistake(f"--since: {error}") from None
    named = (await store.read(repositories.find, DEFAULT_FACTORY, repo)).id if repo else None

    skipped_through = None
    if most := limit or (None if since or as_json or as_csv else LATEST_IN_A_TABLE):
        latest = await store.scan(
            feed.latest, DEFAULT_FACTORY, most, named, types=types, with_initial=True
        )
        if len(latest) == most:
            skipped_through = latest[-1].id - 1

    async def batches() -> AsyncIterator[list[Event]]:
        """Up to the feed's head as it is now, so that a busy feed does not keep this going."""
        after, head = skipped_through, await store.read(feed.head)
        while after is None or after < head:
            page = await store.scan(feed.page, DEFAULT_FACTORY, after, BATCH, types, repo, start)
            after = page.position
            yield [event for event in page.events if event.id <= head]

    def view(event: Event) -> object:
        shown = event_view(event)
        shown.data = json.loads(event.data)
        return shown

    def row(event: Event) -> tuple[object, ...]:
        step = event_step(event)
        source = "first sight" if event.initial else event.source
        where = step.repository, step.pull_request
        # The id is text, as in the API: a spreadsheet would round a number of this length.
        return str(event.id), step.at, step.what, *where, step.actor, source, step.detail or None

    await print_list(batches(), as_json, as_csv, view, COLUMNS, row, empty="No events.")
    if skipped_through and not limit:
        note(f"These are the latest {LATEST_IN_A_TABLE}; --since and --limit go further back.")
