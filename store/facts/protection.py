"""Facts about rulesets and the default branch's protection."""

from msgspec import Struct

from store.facts import Fact
from store.vocabulary import (
    Requirement,
    RequirementReason,
)


class RulesetSeen(Fact, frozen=True):
    id: int
    installation_id: int | None
    # The repository that it was seen on, and whether that repository defines it.
    repository_id: int | None
    inherited: bool
    name: str
    enforcement: str
    updated_at: float | None
    edited: bool = False
    deleted: bool = False


class RulesetUnlisted(Fact, frozen=True):
    """A direct read confirms that the ruleset no longer reaches this repository."""

    ruleset_id: int
    repository_id: int


class ProtectionRulesChanged(Fact, frozen=True):
    installation_id: int | None
    # None: any of the installation's repositories may be affected.
    repository_id: int | None


class Verdict(Struct, frozen=True):
    pull_request: Requirement
    reason: RequirementReason
    required_approvals: int | None = None


class DefaultBranchRead(Fact, frozen=True):
    repository_id: int
    branch: str | None


class ProtectionRead(Fact, frozen=True):
    repository_id: int
    branch: str | None
    verdict: Verdict
    required_by: dict[int, float]


class BypassRead(Fact, frozen=True):
    repository_id: int
    required_by: dict[int, float]
    app_can_bypass: bool | None


class EnvironmentsRead(Fact, frozen=True):
    repository_id: int
    open_environments: list[str] | None
