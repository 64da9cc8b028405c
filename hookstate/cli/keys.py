"""`hookstate keys`."""

from operator import attrgetter

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.errors import Mistake
from hookstate.terminal import note, print_json, print_table, say
from hookstate.times import parse_expiry
from store.vocabulary import DEFAULT_FACTORY, KEY_PERMISSIONS, KeyPermission
lazy from store.tenants import keys as stored
lazy from store.views.tenants import key_view, new_key_view


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option("--factory", default=DEFAULT_FACTORY, show_default=True, help="Whose key it is.")
@click.option(
    "--permission",
    "permissions",
    type=click.Choice(KEY_PERMISSIONS, case_sensitive=False),
    multiple=True,
    default=["git.read"],
    show_default=True,
    help="What it may do; repeat for several.",
)
@click.option("--expires", metavar="WHEN", help="Such as 90d, 12h or 2027-12-31. [default: never]")
@json_option
@with_store
async def create(
    opened: Opened,
    name: str,
    factory: str,
    permissions: tuple[KeyPermission, ...],
    expires: str | None,
    as_json: bool,
) -> None:
    """Create a key. It is shown this once, alone on standard output."""
    try:
        expires_at = None if expires is None else parse_expiry(expires, opened.store.clock())
    except ValueError as error:
        raise Mistake(f"--expires: {error}") from None
    key = new_key_view(
        *await opened.store.write(stored.create, name, factory, permissions, expires_at)
    )
    if as_json:
        print_json({"data": key})
    else:
        say(key.key)
        until = f", until {key.expires_at:%Y-%m-%d %H:%M} UTC" if key.expires_at else ""
        note(
            f"Created {key.id} for factory {key.factory}, with {', '.join(key.permissions)}{until}."
        )


@keys.command("list")
@json_option
@with_store
async def list_keys(opened: Opened, as_json: bool) -> None:
    """List keys, revoked and expired ones too."""
    found = [key_view(key) for key in await opened.store.read(stored.every)]
    if as_json:
        print_json({"data": found})
    else:
        times = attrgetter("created_at", "expires_at", "last_used_at", "revoked_at")
        print_table(
            ("Id", "Name", "Factory", "Permissions", "Created", "Expires", "Last used", "Revoked"),
            ((k.id, k.name, k.factory, ",".join(k.permissions), *times(k)) for k in found),
            empty="No keys. Make one with `hookstate keys create NAME`.",
        )


@keys.command()
@click.argument("id")
@json_option
@with_store
async def revoke(opened: Opened, id: str, as_json: bool) -> None:
    """Revoke a key. Every server refuses it within five seconds."""
    key = await opened.store.write(stored.revoke, id)
    if as_json:
        print_json({"data": key_view(key)})
    else:
        say(f"Revoked {key.id} ({key.name}).")
