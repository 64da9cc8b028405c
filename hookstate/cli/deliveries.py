"""`hookstate deliveries`."""

import json

import click
lazy import msgspec

from hookstate.cli.common import ID, Opened, json_option, with_store
from hookstate.terminal import print_json, print_table
from ingest.nesting import is_too_deep
from store.vocabulary import DEFAULT_FACTORY
lazy from ingest.replay import replay as apply_again
lazy from store import deliveries as stored
lazy from store.queries import repositories
lazy from store.tables.deliveries import Delivery
lazy from store.views.deliveries import delivery_view


@click.group()
def deliveries() -> None:
    """Look at recorded webhook deliveries, and apply them again."""


@deliveries.command("list")
@click.option("--failed", is_flag=True, help="Only those that could not be applied.")
@click.option("--event", metavar="NAME", help="Only this event, such as pull_request.")
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository.")
@click.option("--limit", type=ID, default=50, metavar="N", show_default=True)
@json_option
@with_store
async def list_deliveries(
    opened: Opened, failed: bool, event: str | None, repo: str | None, limit: int, as_json: bool
) -> None:
    """List deliveries, newest first."""
    named = await opened.store.read(repositories.find, DEFAULT_FACTORY, repo) if repo else None
    found = await opened.store.scan(
        stored.latest, limit, failed=failed, event=event, repository_id=named.id if named else None
    )
    _list(found, as_json)


@deliveries.command()
@click.argument("id")
@json_option
@with_store
async def show(opened: Opened, id: str, as_json: bool) -> None:
    """Show one delivery with its payload."""
    delivery, body = await opened.store.read(stored.find, id)
    payload = _parsed(body.decode(errors="replace"))
    if as_json:
        print_json({"data": msgspec.to_builtins(delivery_view(delivery)) | {"payload": payload}})
    else:
        _list([delivery], as_json=False)
        print_json(payload)


@deliveries.command()
@click.argument("ids", nargs=-1)
@click.option("--failed", is_flag=True, help="Every delivery that could not be applied.")
@json_option
@with_store
async def replay(opened: Opened, ids: tuple[str, ...], failed: bool, as_json: bool) -> None:
    """Apply failed deliveries; for others, only ask for a read. Exits 1 if one still fails."""
    if failed:
        newest_first = await opened.store.scan(stored.latest, None, failed=True)
        ids += tuple(delivery.id for delivery in reversed(newest_first))
    elif not ids:
        raise click.UsageError("name the deliveries to replay, or give --failed")
    replayed = [await apply_again(opened.store, each) for each in ids]
    _list(replayed, as_json)
    if any(delivery.error for delivery in replayed):
        raise click.exceptions.Exit(1)


def _parsed(text: str) -> object:
    """Left as text where indenting it would take hundreds of times the room."""
    try:
        payload = json.loads(text)
    except RecursionError:
        return text
    return text if is_too_deep(payload) else payload


def _list(found: list[Delivery], as_json: bool) -> None:
    views = [delivery_view(delivery) for delivery in found]
    if as_json:
        print_json({"data": views})
        return
    print_table(
        ("Delivery", "Received", "Event", "Action", "Repository id", "Via", "Status"),
        (
            (
                each.id,
                each.received_at,
                each.event,
                each.action,
                each.repository_id,
                each.route,
                f"{each.status}: {each.error}" if each.error else each.status,
            )
            for each in views
        ),
        empty="No deliveries.",
    )
