"""`hookstate factories`."""

from typing import TYPE_CHECKING

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import print_json, print_table
from store.vocabulary import DEFAULT_FACTORY

if TYPE_CHECKING:
    from store.views.tenants import FactoryView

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
    from store.tenants import factories as stored

    _show(await opened.store.write(stored.create, name), as_json)


@factories.command("list")
@json_option
@with_store
async def list_factories(opened: Opened, as_json: bool) -> None:
    """List factories."""
    from store.queries import factories as stored

    _show(await opened.store.scan(stored.page), as_json)


@factories.command()
@click.argument("name")
@targets_argument
@json_option
@with_store
async def link(opened: Opened, name: str, targets: tuple[str, ...], as_json: bool) -> None:
    """Let a factory see accounts or repositories."""
    from store.tenants import factories as stored

    _show(await opened.store.write(stored.link, name, targets), as_json)


@factories.command()
@click.argument("name")
@targets_argument
@json_option
@with_store
async def unlink(opened: Opened, name: str, targets: tuple[str, ...], as_json: bool) -> None:
    """Take links away from a factory."""
    from store.tenants import factories as stored

    _show(await opened.store.write(stored.unlink, name, targets), as_json)


@factories.command("set")
@click.argument("name")
@click.option(
    "--resolve-conflicts/--no-resolve-conflicts",
    default=None,
    help="Whether `verify` may say yes to a build with no person behind it.",
)
@json_option
@with_store
async def set_switch(
    opened: Opened, name: str, resolve_conflicts: bool | None, as_json: bool
) -> None:
    """Switch resolving conflicts on or off."""
    from store.queries.factories import find
    from store.tenants import factories as stored

    if resolve_conflicts is None:
        raise click.UsageError("give --resolve-conflicts or --no-resolve-conflicts")
    await opened.store.read(find, name)
    _show(await opened.store.write(stored.put, name, None, resolve_conflicts), as_json)


def _show(found: "FactoryView | list[FactoryView]", as_json: bool) -> None:
    if as_json:
        print_json({"data": found})
        return
    print_table(
        ("Factory", "Resolves conflicts", "Links"),
        (
            (
                each.name,
                "yes" if each.resolve_conflicts else "no",
                "(everything)" if each.name == DEFAULT_FACTORY else ", ".join(each.links) or None,
            )
            for each in (found if isinstance(found, list) else [found])
        ),
        empty="",
    )
