"""Protection and rulesets as gateways see them."""

from datetime import datetime

from store.tables.protection import Protection, Ruleset
from store.views import View, moment
from store.vocabulary import (
    Requirement,
    RequirementReason,
)


class ProtectionView(View):
    pull_request: Requirement
    reason: RequirementReason
    required_approvals: int | None
    app_can_bypass: bool | None
    open_environments: list[str] | None
    checked_at: datetime | None
    last_error: str | None


def protection_view(protection: Protection) -> ProtectionView:
    return ProtectionView(
        pull_request=protection.pull_request,
        reason=protection.reason,
        required_approvals=protection.required_approvals,
        app_can_bypass=protection.app_can_bypass,
        open_environments=protection.open_environments,
        checked_at=moment(protection.checked_at),
        last_error=protection.last_error,
    )


class RulesetView(View):
    id: int
    name: str
    enforcement: str
    repository_id: int | None


def ruleset_view(ruleset: Ruleset) -> RulesetView:
    return RulesetView(ruleset.id, ruleset.name, ruleset.enforcement, ruleset.repository_id)
