"""An installation's life cycle, its permissions and its list of repositories."""

import msgspec

from ingest.events.payload import Payload
from ingest.shapes import Account, Installation, ListedRepository, Ref
from store.facts import Fact
from store.facts.installations import (
    AccountRenamed,
    InstallationSeen,
    PermissionsAccepted,
    StatusChanged,
)
from store.facts.reads import LookAgain
from store.facts.repositories import RepositoryHeld, RepositoryRemoved
from store.vocabulary import InstallationStatus

STATUS_AFTER: dict[str | None, InstallationStatus] = {
    "suspend": "suspended",
    "unsuspend": "active",
    "deleted": "deleted",
}


class _InstallationPayload(Payload, kw_only=True):
    installation: Installation

    @property
    def app_id(self) -> int | None:
        return self.installation.app_id


class InstallationEvent(_InstallationPayload, kw_only=True):
    repositories: list[ListedRepository] | None = None

    def facts(self) -> list[Fact]:
        seen = self.installation.fact()
        if self.action == "new_permissions_accepted":
            return [PermissionsAccepted(seen)]
        if status := STATUS_AFTER.get(self.action):
            return [msgspec.structs.replace(seen, status=status), StatusChanged(seen.id, status)]
        if self.action == "created":
            return [msgspec.structs.replace(seen, is_new=True), *_held(seen, self.repositories)]
        return [seen]


class RepositoriesEvent(_InstallationPayload, kw_only=True):
    repositories_added: list[ListedRepository] | None = None
    repositories_removed: list[Ref] | None = None

    def facts(self) -> list[Fact]:
        seen = self.installation.fact()
        removed = [RepositoryRemoved(each.id, seen.id) for each in self.repositories_removed or ()]
        # Only the listing tells what a switch from "all" to "selected" has removed.
        listing = LookAgain("repositories", seen.id)
        return [seen, *_held(seen, self.repositories_added), *removed, listing]


class TargetEvent(Payload, kw_only=True):
    account: Account

    def facts(self) -> list[Fact]:
        if self.action == "renamed" and self.installation and self.account.name:
            return [AccountRenamed(self.installation.id, self.account.name)]
        return []


def _held(by: InstallationSeen, repositories: list[ListedRepository] | None) -> list[Fact]:
    return [RepositoryHeld(each.details(by.account_id, by.id)) for each in repositories or ()]
