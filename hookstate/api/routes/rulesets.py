"""Rulesets."""

from msgspec import UNSET, UnsetType

from hookstate.api.names import FullName
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from store.queries import rulesets
from store.scalars import Id
from store.views.protection import RulesetView


class Rulesets(Paged, kw_only=True):
    repository: FullName | UnsetType = UNSET


class OneRuleset(Params):
    id: Id


@route("GET", "/v1/rulesets")
async def list_rulesets(call: Call, params: Rulesets) -> Page[RulesetView]:
    """The rulesets of the factory's accounts and repositories, by id."""
    after = params.after(tuple[Place, Place], rulesets.START)
    found = await call.store.read(
        rulesets.page, call.factory, after, params.wanted, params.repository or None
    )
    return params.page(found, lambda each: (each.id, each.account_id), lambda each: each)


@route("GET", "/v1/rulesets/{id}")
async def get_ruleset(call: Call, params: OneRuleset) -> One[RulesetView]:
    """One ruleset, also after it has been withdrawn or deleted."""
    return One(await call.store.read(rulesets.find, call.factory, params.id))
