"""Conflict triggers, and `verify`."""

from operator import itemgetter
from typing import Literal

import structlog
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from hookstate.api.errors import ApiError, as_api_error
from hookstate.api.names import FullName, OpaqueId
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from reconcile.conflicts.buildable import why_not_buildable
from reconcile.conflicts.verify import objection
from reconcile.github.failures import GitHubError
from store.errors import StoreError
from store.queries import triggers
from store.queries.triggers import Situation
from store.scalars import Id
from store.views import View
from store.views.pulls import TriggerView, trigger_view
from store.vocabulary import TriggerFilter

log = structlog.get_logger()


class Triggers(Paged, kw_only=True):
    state: TriggerFilter = "live"
    repository: FullName | UnsetType = UNSET
    pull_request: Id | UnsetType = UNSET


class TriggerId(Params):
    id: OpaqueId


class Authority(View):
    kind: Literal["factory"]
    reason: Literal["merge_conflict"]


class VerifiedTrigger(TriggerView):
    authority: Authority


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
    )
    return params.page(found, itemgetter(0), itemgetter(1))


@route("GET", "/v1/conflict-triggers/{id}")
async def get_trigger(call: Call, params: TriggerId) -> One[TriggerView]:
    """One conflict trigger."""
    return One(await call.store.read(triggers.find, call.factory, params.id))


@route(
    "POST",
    "/v1/conflict-triggers/{id}/verify",
    errors=[
        "conflict_resolution_off",
        "conflict_not_live",
        "conflict_not_buildable",
        "rate_limited",
        "github_request_failed",
        "github_unavailable",
    ],
)
async def verify_trigger(call: Call, params: TriggerId) -> One[VerifiedTrigger]:
    """Ask GitHub now whether this trigger may have a push token. Only 200 means yes."""
    audit = log.bind(key=call.key.id, factory=call.factory, trigger=params.id)
    try:
        situation = await call.store.read(triggers.situation, call.factory, params.id)
        trigger = situation.trigger
        audit = audit.bind(
            head=trigger.head_sha,
            installation=trigger.installation_id,
            repository=trigger.repository_id,
        )
        _refuse_if_objectionable(situation)
        await call.spend_github_request()
        assert call.service.verifier is not None
        situation = await call.service.verifier.verify(call.factory, trigger.id)
        _refuse_if_objectionable(situation)
    except (ApiError, StoreError, GitHubError) as failure:
        audit.info("verify answered", answer=as_api_error(failure).error.code)
        raise
    audit.info("verify answered", answer="yes")
    view = trigger_view(situation.trigger, situation.repository.name)
    return One(VerifiedTrigger(**asdict(view), authority=Authority("factory", "merge_conflict")))


def _refuse_if_objectionable(situation: Situation) -> None:
    match code := objection(situation):
        case "conflict_resolution_off":
            raise ApiError(code, "this factory has not switched on resolving conflicts")
        case "conflict_not_live":
            reason = situation.trigger.end_reason
            raise ApiError(code, f"the trigger has ended: {reason}", end_reason=reason)
        case "conflict_not_buildable":
            where = why_not_buildable(situation.trigger, situation.repository.default_branch)
            raise ApiError(code, f"the pull request's head is {where}")
