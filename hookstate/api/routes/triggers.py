"""Conflict triggers."""

from operator import itemgetter

from msgspec import UNSET, UnsetType

from hookstate.api.names import FullName, OpaqueId
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routes.pulls import Author
from hookstate.api.routing import Call, One, Params, route
from store.queries import triggers
from store.scalars import Id
from store.views.pulls import TriggerView
from store.vocabulary import TriggerFilter


class Triggers(Paged, kw_only=True):
    state: TriggerFilter = "live"
    repository: FullName | UnsetType = UNSET
    pull_request: Id | UnsetType = UNSET
    author: Author | UnsetType = UNSET
    claimed: bool | UnsetType = UNSET


class TriggerId(Params):
    id: OpaqueId


@route("GET", "/v1/conflict-triggers")
async def list_triggers(call: Call, params: Triggers) -> Page[TriggerView]:
    """Conflict triggers, oldest first. Only live ones, unless `state` says otherwise."""
    found = await call.store.read(
        triggers.page,
        call.factory,
        params.state,
        params.repository or None,
        params.pull_request or None,
        params.after(Place, 0),
        params.wanted,
        author=params.author or None,
        claimed=None if params.claimed is UNSET else params.claimed,
    )
    return params.page(found, itemgetter(0), itemgetter(1))


@route("GET", "/v1/conflict-triggers/{id}")
async def get_trigger(call: Call, params: TriggerId) -> One[TriggerView]:
    """One conflict trigger."""
    return One(await call.store.read(triggers.find, call.factory, params.id))
