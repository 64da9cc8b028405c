"""A repository's life cycle."""

from ingest.events.payload import RepositoryPayload
from store.facts import Fact
from store.facts.files import DefaultBranchMoved
from store.facts.protection import ProtectionRulesChanged
from store.facts.reads import LookAgain
from store.facts.repositories import RepositoryEdited, RepositoryHeld, RepositoryRemoved


class RepositoryEvent(RepositoryPayload):
    def facts(self) -> list[Fact]:
        details = self.repository.details(self.installation_id)
        confirm = LookAgain("repository", details.id)
        match self.action:
            case "created":
                return [RepositoryHeld(details), confirm]
            case "transferred":
                return [self.mention(), RepositoryHeld(details), confirm]
            case "renamed":
                # An organization's rulesets can choose repositories by name.
                rules = ProtectionRulesChanged(self.installation_id, details.id)
                return [self.mention(), RepositoryEdited(details), rules, confirm]
            case "archived" | "unarchived":
                return [self.mention(), RepositoryEdited(details), confirm]
            case "edited":
                moved = DefaultBranchMoved(details.id, details.default_branch)
                return [self.mention(), RepositoryEdited(details), moved, confirm]
            case "deleted":
                return [RepositoryRemoved(details.id, self.installation_id), confirm]
            case _:
                # Going private or public changes which rules the plan enforces.
                return [self.mention(), ProtectionRulesChanged(self.installation_id, details.id)]
