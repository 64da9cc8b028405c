"""Protection and rulesets as gateways see them."""

from datetime import datetime
from typing import Any

from msgspec import structs

from store.tables.feed import Actor
from store.tables.protection import Protection, RequiringRuleset, Rule, Ruleset, RulesetState
from store.views import View, moment
from store.vocabulary import Requirement, RequirementReason


class ProtectionView(View):
    pull_request: Requirement
    reason: RequirementReason
    required_approvals: int | None
    rulesets: list[RequiringRuleset]
    app_can_bypass: bool | None
    open_environments: list[str] | None
    checked_at: datetime | None
    last_error: str | None


class ChangedRuleset(View):
    id: int
    name: str
    actor: Actor | None


class ProtectionChange(ProtectionView):
    # The ruleset whose change led to this one, if any did.
    ruleset: ChangedRuleset | None


def protection_view(protection: Protection) -> ProtectionView:
    return ProtectionView(
        pull_request=protection.pull_request,
        reason=protection.reason,
        required_approvals=protection.required_approvals,
        rulesets=protection.rulesets,
        app_can_bypass=protection.app_can_bypass,
        open_environments=protection.open_environments,
        checked_at=moment(protection.checked_at),
        last_error=protection.last_error,
    )


class RulesetView(View):
    id: int
    account_id: int
    repository_id: int | None
    state: RulesetState
    name: str
    enforcement: str
    target: str | None
    conditions: dict[str, Any] | None
    rules: list[Rule] | None
    bypass_actors: list[dict[str, Any]] | None
    app_can_bypass: bool | None
    updated_at: datetime | None
    changed_by: Actor | None


def ruleset_view(ruleset: Ruleset) -> RulesetView:
    return RulesetView(
        id=ruleset.id,
        account_id=ruleset.account_id,
        repository_id=ruleset.repository_id,
        state=ruleset.state,
        **structs.asdict(ruleset.settings),
        app_can_bypass=ruleset.app_can_bypass if ruleset.checked_at else None,
        updated_at=moment(ruleset.updated_at or None),
        changed_by=ruleset.changed_by,
    )
