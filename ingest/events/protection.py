"""Rulesets and classic protection. Only an App with the Administration permission gets these."""

from operator import attrgetter
from typing import Any

from ingest.events.payload import Payload, RepositoryPayload
from ingest.nesting import MOST_LEVELS, is_too_deep
from ingest.shapes import Ref, Repository
from store.facts import Fact
from store.facts.protection import ProtectionRulesChanged, RulesetAnnounced, RulesetDetails
from store.facts.repositories import RepositoryMentioned
from store.scalars import Text, Time, seconds
from store.tables.protection import Rule, RulesetSettings


class Ruleset(Ref):
    """As payloads and REST answers show it. A listing leaves out what has a default here."""

    name: Text
    enforcement: Text
    source_type: Text = "Repository"
    updated_at: Time | None = None
    target: Text | None = None
    conditions: dict[str, Any] | None = None
    rules: list[Rule] | None = None
    bypass_actors: list[dict[str, Any]] | None = None
    current_user_can_bypass: str | None = None

    def __post_init__(self) -> None:
        parts = self.conditions, self.bypass_actors, *(rule.parameters for rule in self.rules or ())
        if any(map(is_too_deep, parts)):
            raise ValueError(f"the ruleset is nested more than {MOST_LEVELS} levels deep")

    def details(self) -> RulesetDetails:
        settings = RulesetSettings(
            name=self.name,
            enforcement=self.enforcement.lower(),
            target=self.target,
            conditions=self.conditions,
            rules=self.rules and sorted(self.rules, key=attrgetter("type")),
            bypass_actors=self.bypass_actors,
        )
        bypass = self.current_user_can_bypass
        return RulesetDetails(
            id=self.id,
            inherited=self.source_type != "Repository",
            # An enterprise's ruleset can name what belongs to its other organizations.
            settings=settings.without_names() if self.source_type == "Enterprise" else settings,
            updated_at=seconds(self.updated_at) if self.updated_at else None,
            app_can_bypass=None if bypass is None else bypass != "never",
        )


class RulesetEvent(Payload, kw_only=True):
    repository_ruleset: Ruleset
    repository: Repository | None = None
    organization: Ref | None = None

    def facts(self) -> list[Fact]:
        ruleset, repository = self.repository_ruleset.details(), self.repository
        account = repository.owner if repository else self.organization
        repository_id = repository.id if repository and not ruleset.inherited else None
        announced = RulesetAnnounced(
            ruleset,
            action=self.action,
            installation_id=self.installation_id,
            account_id=account.id if account else None,
            repository_id=repository_id,
        )
        facts = [announced, ProtectionRulesChanged(self.installation_id, repository_id)]
        if repository is None:
            return facts
        return [RepositoryMentioned(repository.details(self.installation_id)), *facts]


class ClassicProtectionEvent(RepositoryPayload):
    def facts(self) -> list[Fact]:
        return [self.mention(), ProtectionRulesChanged(self.installation_id, self.repository.id)]
