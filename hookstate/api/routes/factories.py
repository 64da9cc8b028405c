"""Factories."""

from operator import attrgetter

from hookstate.api.errors import ApiError
from hookstate.api.names import FactoryName, LinkName
from hookstate.api.paging import Page, Paged
from hookstate.api.routing import Call, One, Params, route
from store.queries import factories as queries
from store.tenants import factories
from store.views import View
from store.views.tenants import FactoryView


class Factories(Paged):
    pass


class Named(Params):
    name: FactoryName


class FactoryChange(View, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    links: list[LinkName] | None = None
    resolve_conflicts: bool | None = None
    # So that what GET gave can be sent back. It renames nothing.
    name: FactoryName | None = None


@route("GET", "/v1/factories", permission="factories.manage")
async def list_factories(call: Call, params: Factories) -> Page[FactoryView]:
    """Factories, by name."""
    found = await call.store.read(queries.page, params.after(FactoryName, ""), params.wanted)
    return params.page(found, attrgetter("name"), lambda view: view)


@route("GET", "/v1/factories/{name}", permission="factories.manage")
async def get_factory(call: Call, params: Named) -> One[FactoryView]:
    """One factory."""
    return One(await call.store.read(queries.describe, params.name))


@route("PUT", "/v1/factories/{name}", permission="factories.manage")
async def put_factory(call: Call, params: Named, body: FactoryChange) -> One[FactoryView]:
    """Create a factory, or replace its links or its switch."""
    if body.name and body.name.lower() != params.name.lower():
        raise ApiError("bad_request", "a factory cannot be renamed")
    return One(
        await call.store.write(factories.put, params.name, body.links, body.resolve_conflicts)
    )


@route("DELETE", "/v1/factories/{name}", permission="factories.manage")
async def delete_factory(call: Call, params: Named) -> One[FactoryView]:
    """Delete a factory and revoke its keys."""
    return One(await call.store.write(factories.delete, params.name))
