"""Installations and repositories as gateways see them."""

from datetime import datetime

from store.tables.installations import Installation, Repository
from store.views import View, moment
from store.vocabulary import InstallationStatus, Permissions


class InstallationView(View):
    id: int
    account: str
    status: InstallationStatus
    permissions: Permissions
    settings_url: str | None
    checked_at: datetime | None
    last_error: str | None


def installation_view(installation: Installation) -> InstallationView:
    return InstallationView(
        id=installation.id,
        account=installation.account,
        status=installation.status,
        permissions=installation.permissions or {},
        settings_url=installation.settings_url,
        checked_at=moment(installation.checked_at),
        last_error=installation.last_error,
    )


class RepositoryView(View):
    repository: str
    repository_id: int
    installation_id: int | None
    default_branch: str | None
    archived: bool


def repository_view(repository: Repository) -> RepositoryView:
    return RepositoryView(
        repository.name,
        repository.id,
        repository.installation_id,
        repository.default_branch,
        repository.archived,
    )
