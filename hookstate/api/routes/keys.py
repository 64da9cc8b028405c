"""A factory's keys, so that a tenant can be onboarded over HTTP."""

from operator import attrgetter
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType

from hookstate.api.errors import ApiError
from hookstate.api.names import FactoryName, OpaqueId
from hookstate.api.paging import Page, Paged
from hookstate.api.routes.factories import Named
from hookstate.api.routing import Call, One, route
from store.scalars import Time
from store.tenants import keys
from store.views import View
from store.views.tenants import KeyView, NewKeyView, key_view, new_key_view
from store.vocabulary import KeyPermission

KeyName = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,100}$")]


class Keys(Paged, kw_only=True):
    name: FactoryName


class KeyId(Named):
    id: OpaqueId


class NewKey(View, forbid_unknown_fields=True):
    """With no `permissions`, it has `git.read`."""

    name: KeyName
    permissions: Annotated[list[KeyPermission], Meta(min_length=1)] | UnsetType = UNSET
    expires_at: Time | UnsetType | None = UNSET


@route("POST", "/v1/factories/{name}/keys", permission="factories.manage", status=201)
async def create_key(call: Call, params: Named, body: NewKey) -> One[NewKeyView]:
    """Create a key, with no permission that the caller's lacks. `key` is shown this once."""
    permissions: list[KeyPermission] = body.permissions or ["git.read"]
    for permission in permissions:
        if permission not in call.key.permissions:
            raise ApiError(
                "forbidden",
                f"the key lacks {permission}, so it cannot grant it",
                required_permission=permission,
            )
    expires_at = body.expires_at.timestamp() if body.expires_at else None
    key, secret = await call.store.write(
        keys.create, body.name, params.name, permissions, expires_at
    )
    call.headers["Cache-Control"] = "no-store"
    return One(new_key_view(key, secret))


@route("GET", "/v1/factories/{name}/keys", permission="factories.manage")
async def list_keys(call: Call, params: Keys) -> Page[KeyView]:
    """A factory's keys, oldest first, revoked and expired ones too."""
    after = params.after(tuple[float, OpaqueId], (0.0, ""))
    found = await call.store.read(keys.page, params.name, after, params.wanted)
    return params.page(found, attrgetter("created_at", "id"), key_view)


@route("DELETE", "/v1/factories/{name}/keys/{id}", permission="factories.manage")
async def revoke_key(call: Call, params: KeyId) -> One[KeyView]:
    """Revoke a key. Every server refuses it within five seconds."""
    return One(key_view(await call.store.write(keys.revoke, params.id, params.name)))
