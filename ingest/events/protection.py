"""Rulesets and classic protection. Only an App with the Administration permission gets these."""

import msgspec

from ingest.events.payload import Payload, RepositoryPayload
from ingest.shapes import Ref, Repository
from store.facts import Fact
from store.facts.protection import ProtectionRulesChanged, RulesetSeen
from store.facts.repositories import RepositoryMentioned
from store.scalars import Text, Time, seconds


class Ruleset(Ref):
    name: Text
    enforcement: Text
    source_type: Text = "Repository"
    updated_at: Time | None = None

    def fact(self, installation_id: int | None, repository_id: int | None) -> RulesetSeen:
        return RulesetSeen(
            id=self.id,
            installation_id=installation_id,
            repository_id=repository_id,
            inherited=self.source_type != "Repository",
            name=self.name,
            enforcement=self.enforcement.lower(),
            updated_at=seconds(self.updated_at) if self.updated_at else None,
        )


class RulesetEvent(Payload, kw_only=True):
    repository_ruleset: Ruleset
    repository: Repository | None = None

    def facts(self) -> list[Fact]:
        installation_id = self.installation_id
        repository_id = self.repository.id if self.repository else None
        seen = msgspec.structs.replace(
            self.repository_ruleset.fact(installation_id, repository_id),
            edited=self.action == "edited",
            deleted=self.action == "deleted",
        )
        changed = ProtectionRulesChanged(installation_id, None if seen.inherited else repository_id)
        if self.repository is None:
            return [seen, changed]
        return [RepositoryMentioned(self.repository.details(installation_id)), seen, changed]


class ClassicProtectionEvent(RepositoryPayload):
    def facts(self) -> list[Fact]:
        return [self.mention(), ProtectionRulesChanged(self.installation_id, self.repository.id)]
