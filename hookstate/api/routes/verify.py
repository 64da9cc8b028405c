"""What a gateway asks just before it mints a push token: `verify`, or a claim."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import structlog
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict

from hookstate.api.errors import ApiError, Code, as_api_error
from hookstate.api.routes.access import REQUIRE_ERRORS, PermissionList, parse_required, require
from hookstate.api.routes.triggers import TriggerId
from hookstate.api.routing import Call, One, route
from reconcile.conflicts.buildable import why_not_buildable
from reconcile.conflicts.verify import objection
from reconcile.github.failures import GitHubError
from store.apply import claims
from store.errors import StoreError
from store.queries import triggers
from store.queries.claims import LONGEST_CLAIM_SECONDS, LONGEST_HOLDER
from store.queries.triggers import Situation
from store.tables.pulls import Merge
from store.views import View, moment
from store.views.pulls import ClaimView, TriggerView
from store.vocabulary import HOUR

log = structlog.get_logger()

REFUSALS: list[Code] = [
    "conflict_resolution_off",
    "conflict_not_live",
    "conflict_not_buildable",
    "rate_limited",
    *REQUIRE_ERRORS,
]

Holder = Annotated[
    str,
    Meta(
        pattern=r"^[^\x00-\x1f]+$",
        max_length=LONGEST_HOLDER,
        description="Names one build or one copy of a gateway. The same holder renews.",
    ),
]


class Verify(TriggerId):
    require: PermissionList | UnsetType = UNSET


class Release(TriggerId):
    holder: Holder


class ClaimRequest(View, forbid_unknown_fields=True):
    holder: Holder
    seconds: Annotated[int, Meta(ge=1, le=LONGEST_CLAIM_SECONDS)] = HOUR
    require: PermissionList | UnsetType = UNSET


class Authority(View):
    kind: Literal["factory"]
    reason: Literal["merge_conflict"]


class VerifiedTrigger(TriggerView):
    base_sha: str
    merge_base_sha: str
    authority: Authority


class ClaimedTrigger(VerifiedTrigger):
    claim: ClaimView


@route("POST", "/v1/conflict-triggers/{id}/verify", errors=REFUSALS)
async def verify_trigger(call: Call, params: Verify) -> One[VerifiedTrigger]:
    """Ask GitHub now whether this trigger may have a push token. Only 200 means yes."""
    with _audited("verify answered", call, params.id) as audit:
        situation, proof = await _verify(call, params.id, params.require, audit)
    return One(VerifiedTrigger(**_proved(situation, proof)))


@route(
    "POST",
    "/v1/conflict-triggers/{id}/claim",
    permission="conflicts.claim",
    errors=[*REFUSALS, "conflict_claimed"],
)
async def claim_trigger(call: Call, params: TriggerId, body: ClaimRequest) -> One[ClaimedTrigger]:
    """Verify a trigger and become its one builder, or renew that claim. Only 200 means yes."""
    with _audited("claim answered", call, params.id) as audit:
        audit["holder"] = body.holder
        _, proof = await _verify(call, params.id, body.require, audit, body.holder)
        # Taken last, so that a refusal or a crash leaves nothing to give back.
        situation = await call.store.write(
            claims.take, call.factory, params.id, body.holder, body.seconds
        )
        _refuse_if_objectionable(situation)
        _refuse_if_claimed(situation, body.holder)
    return One(ClaimedTrigger(**_proved(situation, proof)))


@route(
    "DELETE",
    "/v1/conflict-triggers/{id}/claim",
    permission="conflicts.claim",
    errors=["conflict_claimed"],
)
async def release_trigger(call: Call, params: Release) -> One[TriggerView]:
    """Release a claim, so that the conflict is built again. With none held, nothing changes."""
    situation = await call.store.write(claims.release, call.factory, params.id, params.holder)
    _refuse_if_claimed(situation, params.holder)
    return One(situation.view())


async def _verify(
    call: Call,
    trigger_id: str,
    required: str | UnsetType,
    audit: dict[str, object],
    holder: str | None = None,
) -> tuple[Situation, Merge]:
    """The cheapest refusal comes first, and only a call to GitHub spends the rate limit."""
    wanted = parse_required(required)
    situation = await call.store.read(triggers.situation, call.factory, trigger_id)
    trigger = situation.trigger
    audit |= {
        "head": trigger.head_sha,
        "installation": trigger.installation_id,
        "repository": trigger.repository_id,
    }
    _refuse_if_objectionable(situation)
    if wanted:
        await require(call, trigger.repository_id, wanted)
    if holder:
        _refuse_if_claimed(situation, holder)
    if verifier := call.service.verifier:
        await verifier.raise_if_blocked(situation)
    await call.spend_github_request()
    assert verifier is not None
    situation, proof = await verifier.verify(situation)
    _refuse_if_objectionable(situation)
    assert proof is not None
    audit["base"] = proof.base_sha
    return situation, proof


@contextmanager
def _audited(event: str, call: Call, trigger_id: str) -> Iterator[dict[str, object]]:
    """Logs the answer, with whatever is added to the fields meanwhile."""
    fields: dict[str, object] = {"key": call.key.id, "factory": call.factory, "trigger": trigger_id}
    try:
        yield fields
    except (ApiError, StoreError, GitHubError) as failure:
        log.info(event, **fields, answer=as_api_error(failure).error.code)
        raise
    log.info(event, **fields, answer="yes")


def _proved(situation: Situation, proof: Merge) -> dict[str, Any]:
    """The trigger with this call's own proof, as another read may have stored a later one."""
    situation.trigger.base_sha, situation.trigger.merge = proof.base_sha, proof
    return asdict(situation.view()) | {"authority": Authority("factory", "merge_conflict")}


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


def _refuse_if_claimed(situation: Situation, holder: str) -> None:
    if rival := situation.rival_claim(holder):
        raise ApiError(
            "conflict_claimed",
            "another build holds this conflict",
            expires_at=moment(rival.expires_at),
        )
