"""The few fields we use of GitHub's objects, as they appear in payloads and REST answers.

msgspec skips every other field without building it, which is most of a payload.
"""

from msgspec import Struct

from store.facts.installations import InstallationSeen
from store.facts.repositories import RepositoryDetails
from store.scalars import Id, Text
from store.tables.installations import NO_ACCOUNT


class Ref(Struct):
    id: Id


class Account(Ref):
    login: Text | None = None
    # An enterprise has this in place of a login.
    slug: Text | None = None

    @property
    def name(self) -> str:
        return self.login or self.slug or ""


class ListedRepository(Ref):
    node_id: Text
    full_name: Text

    def details(self, owner_id: int, installation_id: int | None) -> RepositoryDetails:
        return RepositoryDetails(self.id, self.node_id, self.full_name, owner_id, installation_id)


class Repository(Ref):
    node_id: Text
    full_name: Text
    owner: Ref | None
    default_branch: Text | None = None
    archived: bool | None = None
    # Open pull requests count as issues.
    open_issues_count: int | None = None

    def details(self, installation_id: int | None) -> RepositoryDetails:
        return RepositoryDetails(
            self.id,
            self.node_id,
            self.full_name,
            self.owner.id if self.owner else NO_ACCOUNT,
            installation_id,
            self.default_branch,
            self.archived,
            self.open_issues_count != 0,
        )


class Installation(Ref):
    permissions: dict[Text, Text]
    account: Account | None = None
    app_id: Id | None = None
    target_id: Id | None = None
    target_type: Text | None = None
    html_url: Text | None = None
    suspended_at: str | int | None = None

    def fact(self) -> InstallationSeen:
        return InstallationSeen(
            id=self.id,
            account_id=self._account_id(),
            account=self.account.name if self.account else "",
            status="suspended" if self.suspended_at else "active",
            permissions=self.permissions,
            settings_url=self.html_url,
            app_id=self.app_id,
        )

    def _account_id(self) -> int:
        if self.target_type == "Enterprise" or (self.account and not self.account.login):
            return NO_ACCOUNT
        return self.account.id if self.account else self.target_id or NO_ACCOUNT
