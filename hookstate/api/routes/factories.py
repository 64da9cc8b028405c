"""Factories, and their control planes."""

from operator import attrgetter

from msgspec import UNSET, UnsetType

from hookstate.api.errors import ApiError
from hookstate.api.names import FactoryName, LinkName, NamePart
from hookstate.api.paging import Page, Paged
from hookstate.api.routing import Call, One, Params, route
from hookstate.linking import ChangedFactory, change_factory
from store.queries import factories as queries
from store.tenants import factories
from store.views import View
from store.views.tenants import FactoryView


class Factories(Paged):
    pass


class Named(Params):
    name: FactoryName


class Governed(Params):
    owner: NamePart
    name: NamePart


class FactoryChange(View, forbid_unknown_fields=True):
    """What is left out stays as it is. A null `controlPlane` names none."""

    links: list[LinkName] | UnsetType | None = UNSET
    resolve_conflicts: bool | UnsetType | None = UNSET
    control_plane: LinkName | UnsetType | None = UNSET
    # So that an answer can be sent back as it came. These change nothing.
    name: FactoryName | UnsetType | None = UNSET
    unbound_links: list[str] | UnsetType = UNSET
    lapsed_links: list[str] | UnsetType = UNSET
    last_error: str | UnsetType | None = UNSET


class ControlPlaneView(View):
    repository: str
    repository_id: int
    installation_id: int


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
async def put_factory(call: Call, params: Named, body: FactoryChange) -> One[ChangedFactory]:
    """Create a factory, or replace its links, its control plane or its switch."""
    if body.name and body.name.lower() != params.name.lower():
        raise ApiError("bad_request", "a factory cannot be renamed")
    links = None if body.links is UNSET else body.links
    switch = None if body.resolve_conflicts is UNSET else body.resolve_conflicts
    change = params.name, links, switch, body.control_plane
    return One(await change_factory(call.store, call.service.github, *change))


@route("DELETE", "/v1/factories/{name}", permission="factories.manage")
async def delete_factory(call: Call, params: Named) -> One[FactoryView]:
    """Delete a factory and revoke its keys."""
    return One(await call.store.write(factories.delete, params.name))


@route(
    "GET",
    "/v1/repositories/{owner}/{name}/control-plane",
    errors=["no_control_plane", "control_plane_not_in_installation"],
)
async def get_control_plane(call: Call, params: Governed) -> One[ControlPlaneView]:
    """The repository that governs this one, and the installation that can read it."""
    plane = await call.store.read(
        queries.control_plane, call.factory, f"{params.owner}/{params.name}"
    )
    repository, installation = plane.repository, plane.installation
    if plane.name is None:
        raise ApiError("no_control_plane", "this factory names no control plane")
    if repository and repository.id == plane.governed.id:
        raise ApiError("no_control_plane", f"{plane.name} is itself the control plane")
    if not (repository and installation and installation.status == "active"):
        raise ApiError(
            "control_plane_not_in_installation",
            f"no active installation of the App covers the control plane, {plane.name}",
        )
    return One(ControlPlaneView(repository.name, repository.id, installation.id))
