"""`hookstate keys`."""

from typing import TYPE_CHECKING, Any

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import note, print_json, print_table, say
from store.vocabulary import DEFAULT_FACTORY, KEY_PERMISSIONS, KeyPermission

if TYPE_CHECKING:
    from store.tables.tenants import Key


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
@json_option
@with_store
async def create(
    opened: Opened, name: str, factory: str, permissions: tuple[KeyPermission, ...], as_json: bool
) -> None:
    """Create a key. It is shown this once, alone on standard output."""
    from store.tenants import keys as stored

    key, secret = await opened.store.write(stored.create, name, factory, permissions)
    if as_json:
        print_json({"data": _described(key) | {"key": secret}})
    else:
        say(secret)
        note(f"Created {key.id} for factory {key.factory}, with {', '.join(key.permissions)}.")


@keys.command("list")
@json_option
@with_store
async def list_keys(opened: Opened, as_json: bool) -> None:
    """List keys, revoked ones too."""
    from store.tenants import keys as stored

    found = [_described(key) for key in await opened.store.read(stored.every)]
    if as_json:
        print_json({"data": found})
    else:
        print_table(
            ("Id", "Name", "Factory", "Permissions", "Created", "Revoked"),
            (list((k | {"permissions": ",".join(k["permissions"])}).values()) for k in found),
            empty="No keys. Make one with `hookstate keys create NAME`.",
        )


@keys.command()
@click.argument("id")
@json_option
@with_store
async def revoke(opened: Opened, id: str, as_json: bool) -> None:
    """Revoke a key. Every server refuses it within five seconds."""
    from store.tenants import keys as stored

    key = await opened.store.write(stored.revoke, id)
    if as_json:
        print_json({"data": _described(key)})
    else:
        say(f"Revoked {key.id} ({key.name}).")


def _described(key: "Key") -> dict[str, Any]:
    from store.views import moment

    return {
        "id": key.id,
        "name": key.name,
        "factory": key.factory,
        "permissions": key.permissions,
        "createdAt": moment(key.created_at),
        "revokedAt": moment(key.revoked_at),
    }
