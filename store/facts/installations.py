"""Facts about the App and its installations."""

from store.facts import Fact
from store.tables.installations import App
from store.vocabulary import InstallationStatus, Permissions


class AppRead(Fact, frozen=True):
    app: App


class InstallationSeen(Fact, frozen=True):
    """From a read, the whole truth. From a delivery, it only introduces a new installation."""

    id: int
    account_id: int
    account: str
    status: InstallationStatus
    permissions: Permissions
    settings_url: str | None
    app_id: int | None
    # The delivery says that it has just been created.
    is_new: bool = False


class PermissionsAccepted(Fact, frozen=True):
    installation: InstallationSeen


class StatusChanged(Fact, frozen=True):
    installation_id: int
    status: InstallationStatus


class AccountRenamed(Fact, frozen=True):
    installation_id: int
    account: str


class RepositoriesListed(Fact, frozen=True):
    """The listing of its repositories has been read to the end."""

    installation_id: int
