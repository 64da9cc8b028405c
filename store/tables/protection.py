"""Default-branch protection and rulesets."""

from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED
from store.vocabulary import (
    Requirement,
    RequirementReason,
    Source,
)


@record
class Protection(Table, table=True):
    __tablename__ = "protections"

    repository_id: int = Field(primary_key=True)
    pull_request: Requirement = Field(default="unknown", sa_type=String)
    reason: RequirementReason = Field(default="not_checked", sa_type=String)
    required_approvals: int | None = None
    # The rulesets that require the pull request, each with its time of last edit.
    required_by: dict[int, float] = Field(default={}, sa_type=JsonText)
    app_can_bypass: bool | None = None
    open_environments: list[str] | None = Field(default=None, sa_type=JsonText)
    checked_at: float | None = None
    bypass_checked_at: float = 0
    environments_checked_at: float = 0
    last_error: str | None = None


@record
class Ruleset(Table, table=True):
    __tablename__ = "rulesets"

    id: int = Field(primary_key=True)
    name: str
    enforcement: str
    # None for a ruleset of an organization or an enterprise.
    repository_id: int | None
    updated_at: float
    deleted: bool
    learned_from: Source = Field(sa_type=String)
    changed_at: float


@record
class RulesetUse(Table, table=True):
    __tablename__ = "ruleset_uses"
    __table_args__ = (Index("ruleset_uses_by_ruleset", "ruleset_id"), CLUSTERED)

    repository_id: int = Field(primary_key=True)
    ruleset_id: int = Field(primary_key=True)
