"""Factories and their keys as gateways see them."""

from datetime import datetime

from msgspec.structs import asdict

from store.tables.tenants import Key
from store.views import View, moment
from store.vocabulary import KeyPermission


class FactoryView(View):
    name: str
    links: list[str]
    resolve_conflicts: bool
    control_plane: str | None
    # Those of the links and the control plane that nothing is known to have the name of.
    unbound_links: list[str]
    # Those whose repository was transferred to another account.
    lapsed_links: list[str]


class KeyView(View):
    id: str
    name: str
    factory: str
    permissions: list[KeyPermission]
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    revoked_at: datetime | None


class NewKeyView(KeyView):
    key: str


def key_view(key: Key) -> KeyView:
    return KeyView(
        id=key.id,
        name=key.name,
        factory=key.factory,
        permissions=key.permissions,
        created_at=moment(key.created_at),
        expires_at=moment(key.expires_at),
        last_used_at=moment(key.last_used_at),
        revoked_at=moment(key.revoked_at),
    )


def new_key_view(key: Key, secret: str) -> NewKeyView:
    return NewKeyView(**asdict(key_view(key)), key=secret)
