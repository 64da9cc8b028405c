"""`hookstate factories`."""

from typing import Any

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import note, print_json, print_table
from store.vocabulary import DEFAULT_FACTORY
lazy from hookstate.connections import github_for
lazy from hookstate.linking import change_factory
lazy from store.queries.factories import find, page
lazy from store.tenants import factories as stored
lazy from store.views.tenants import FactoryView

targets_argument = click.argument("targets", metavar="OWNER[/REPO]...", nargs=-1, required=True)


@click.group()
def factories() -> None:
    """Manage a gateway's tenants."""


@factories.command()
@click.argument("name")
@json_option
@with_store
async def create(opened: Opened, name: str, as_json: bool) -> None:
    """Create a factory. It sees nothing until it is linked."""
    _show(await opened.store.write(stored.create, name), as_json)


@factories.command("list")
@json_option
@with_store
async def list_factories(opened: Opened, as_json: bool) -> None:
    """List factories."""
    _show(await opened.store.scan(page), as_json)


@factories.command()
@click.argument("name")
@targets_argument
@json_option
@with_store
async def link(opened: Opened, name: str, targets: tuple[str, ...], as_json: bool) -> None:
    """Let a factory see accounts or repositories. GitHub is asked who holds the names."""
    _show(await _change(opened, name, links=targets, keeps_links=True), as_json)


@factories.command()
@click.argument("name")
@targets_argument
@json_option
@with_store
async def unlink(opened: Opened, name: str, targets: tuple[str, ...], as_json: bool) -> None:
    """Take links away from a factory."""
    _show(await opened.store.write(stored.unlink, name, targets), as_json)


@factories.command("set")
@click.argument("name")
@click.option(
    "--resolve-conflicts/--no-resolve-conflicts",
    default=None,
    help="Whether `verify` may say yes to a build with no person behind it.",
)
@click.option(
    "--control-plane", metavar="OWNER/REPO", help="The repository that governs the others."
)
@click.option("--no-control-plane", is_flag=True, help="Name no control plane.")
@json_option
@with_store
async def set_options(
    opened: Opened,
    name: str,
    resolve_conflicts: bool | None,
    control_plane: str | None,
    no_control_plane: bool,
    as_json: bool,
) -> None:
    """Switch resolving conflicts on or off, or name a control plane."""
    if control_plane is not None and no_control_plane:
        raise click.UsageError("give --control-plane or --no-control-plane, not both")
    plane = (
        {"control_plane": control_plane} if control_plane is not None or no_control_plane else {}
    )
    if not plane and resolve_conflicts is None:
        raise click.UsageError("give --[no-]resolve-conflicts or --[no-]control-plane")
    _show(await _change(opened, name, resolve_conflicts=resolve_conflicts, **plane), as_json)


async def _change(opened: Opened, name: str, **change: Any) -> FactoryView:
    """For a factory that exists."""
    await opened.store.read(find, name)
    async with github_for(opened.settings, opened.store) as github:
        changed = await change_factory(opened.store, github, name, **change)
    if changed.last_error:
        note(f"The new links wait until GitHub says who holds their names. {changed.last_error}")
    return changed


def _show(found: FactoryView | list[FactoryView], as_json: bool) -> None:
    if as_json:
        print_json({"data": found})
        return
    listed = found if isinstance(found, list) else [found]
    print_table(
        ("Factory", "Resolves conflicts", "Control plane", "Links"),
        (
            (
                each.name,
                "yes" if each.resolve_conflicts else "no",
                each.control_plane,
                "(everything)" if each.name == DEFAULT_FACTORY else ", ".join(each.links) or None,
            )
            for each in listed
        ),
        empty="",
    )
    for each in listed:
        if each.unbound_links:
            names = ", ".join(each.unbound_links)
            note(f"{each.name}: unbound, as no installation is known to cover them: {names}")
        if each.lapsed_links:
            names = ", ".join(each.lapsed_links)
            note(f"{each.name}: lapsed, as they were transferred to another account: {names}")
