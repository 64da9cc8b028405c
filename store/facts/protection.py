"""Facts about rulesets and the default branch's protection."""

from msgspec import Struct

from store.facts import Fact
from store.tables.protection import EnvironmentsCheck, RulesetSettings
from store.vocabulary import Requirement, RequirementReason


class RulesetDetails(Struct, frozen=True):
    id: int
    # Whether it belongs to an organization or an enterprise, and not to one repository.
    inherited: bool
    settings: RulesetSettings
    updated_at: float | None
    app_can_bypass: bool | None = None


class RulesetAnnounced(Fact, frozen=True):
    ruleset: RulesetDetails
    action: str | None
    installation_id: int | None
    account_id: int | None
    repository_id: int | None


class RulesetRead(Fact, frozen=True):
    """The ruleset reaches this repository."""

    ruleset: RulesetDetails
    repository_id: int
    # False where it was only seen in a listing, which gives just its name, enforcement and time.
    is_whole: bool


class RulesetUnlisted(Fact, frozen=True):
    """The ruleset no longer reaches this repository."""

    ruleset_id: int
    repository_id: int


class ProtectionRulesChanged(Fact, frozen=True):
    installation_id: int | None
    # None: any of the installation's repositories may be affected.
    repository_id: int | None


class ProtectionDoubted(Fact, frozen=True):
    """A read found signs that the stored verdict no longer holds, but could not reach a new one."""

    repository_id: int


class Verdict(Struct, frozen=True):
    pull_request: Requirement
    reason: RequirementReason
    required_approvals: int | None = None


class Environments(Struct, frozen=True):
    open: list[str] | None
    check: EnvironmentsCheck
    # Whether `open` may be out of date, because a read that was needed has not succeeded.
    is_unread: bool = False


class DefaultBranchRead(Fact, frozen=True):
    repository_id: int
    branch: str | None


class ProtectionRead(Fact, frozen=True):
    """It follows the same read's facts about rulesets."""

    repository_id: int
    branch: str | None
    verdict: Verdict
    # From each ruleset that requires a pull request to the approvals that it asks for.
    required_by: dict[int, int]
    # The rulesets whose settings are known for the version that this read saw, and its time.
    up_to_date: dict[int, float | None]
    # None where classic protection has no say in that.
    classic_exempts_app: bool | None
    confirmed_at: float
    environments: Environments
