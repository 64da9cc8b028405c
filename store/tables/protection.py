"""Default-branch protection and rulesets."""

from typing import Any, Literal

from msgspec import Struct, structs, to_builtins
from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED
from store.tables.feed import Actor
from store.vocabulary import Requirement, RequirementReason, Source

RulesetState = Literal["present", "withdrawn", "deleted"]


class RequiringRuleset(Struct, frozen=True, rename="camel"):
    """A ruleset that requires a pull request on the default branch."""

    id: int
    name: str
    required_approvals: int


class EnvironmentsCheck(Struct, frozen=True):
    """The last time that GitHub answered about environments, and what the sweep saw then."""

    checked_at: float = 0
    count: int | None = None
    has_classic_protection: bool = False
    refusal: str | None = None


@record
class Protection(Table, table=True):
    __tablename__ = "protections"

    repository_id: int = Field(primary_key=True)
    pull_request: Requirement = Field(default="unknown", sa_type=String)
    reason: RequirementReason = Field(default="not_checked", sa_type=String)
    required_approvals: int | None = None
    app_can_bypass: bool | None = None
    open_environments: list[str] | None = Field(default=None, sa_type=JsonText)
    checked_at: float | None = None
    last_error: str | None = None
    rulesets: list[RequiringRuleset] = Field(default=[], sa_type=JsonText)
    # When REST last confirmed that no pull request is required.
    confirmed_at: float = 0
    environments: EnvironmentsCheck = Field(default=EnvironmentsCheck(), sa_type=JsonText)
    environments_unread: bool = False
    # The ledger's serial when a read was last stored.
    revision: int = 0
    # The serial when the last read that saw all the rules began.
    read_serial: int = 0
    # The serial when news last came that the rules may have changed, and who sent it.
    doubted_serial: int = 0
    doubted_by: Actor | None = Field(default=None, sa_type=JsonText)


class Rule(Struct, frozen=True):
    type: str
    parameters: dict[str, Any] | None = None


class RulesetSettings(Struct, frozen=True, rename="camel"):
    """What a ruleset says. Null is a part that GitHub has not shown, which is not an empty one.

    Conditions, parameters and bypass actors are spelt as GitHub's REST API spells them.
    """

    name: str
    enforcement: str
    target: str | None = None
    conditions: dict[str, Any] | None = None
    rules: list[Rule] | None = None
    bypass_actors: list[dict[str, Any]] | None = None

    def agrees(self, other: RulesetSettings) -> bool:
        """In all that both show. A delivery, a listing and a read each show different parts."""
        return _agree(to_builtins(self), to_builtins(other))

    def without_names(self) -> RulesetSettings:
        """Without the parts that can name other repositories and organizations."""
        conditions = self.conditions and {
            kind: condition for kind, condition in self.conditions.items() if kind == "ref_name"
        }
        rules = self.rules and [Rule(r.type) if r.type == "workflows" else r for r in self.rules]
        return structs.replace(self, conditions=conditions, rules=rules)


def _agree(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_agree, one, other, strict=True))
    return one is None or other is None or bool(one == other)


@record
class Ruleset(Table, table=True):
    """A ruleset as one account knows it, so that a transfer carries no history along."""

    __tablename__ = "account_rulesets"
    __table_args__ = CLUSTERED

    id: int = Field(primary_key=True)
    account_id: int = Field(primary_key=True)
    # None for a ruleset of an organization or an enterprise.
    repository_id: int | None
    settings: RulesetSettings = Field(sa_type=JsonText)
    state: RulesetState = Field(default="present", sa_type=String)
    updated_at: float = 0
    learned_from: Source = Field(default="reconcile", sa_type=String)
    changed_at: float = 0
    changed_by: Actor | None = Field(default=None, sa_type=JsonText)
    app_can_bypass: bool | None = None
    # 0 until it has been read, and again after each delivery about it.
    checked_at: float = 0
    revision: int = 0
    # The ledger's serial at that delivery.
    announced_serial: int = 0


@record
class RulesetUse(Table, table=True):
    """This ruleset reaches this repository."""

    __tablename__ = "ruleset_uses"
    __table_args__ = (Index("ruleset_uses_by_ruleset", "ruleset_id"), CLUSTERED)

    repository_id: int = Field(primary_key=True)
    ruleset_id: int = Field(primary_key=True)
    requires_pull_request: bool = False
