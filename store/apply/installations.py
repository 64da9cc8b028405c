"""The App, and each installation's permissions and life cycle."""

from typing import Any

from store.apply import links, protection, recency, repositories, triggers
from store.apply.feed import emit
from store.apply.handlers import handles
from store.db.transaction import Transaction
from store.facts.installations import (
    AccountRenamed,
    AppRead,
    InstallationSeen,
    PermissionsAccepted,
    RepositoriesListed,
    StatusChanged,
)
from store.facts.links import Target
from store.queue.fan_out import Page, enqueue_all, fan_out, step
from store.queue.work import enqueue
from store.tables.installations import Installation
from store.views.installations import installation_view
from store.vocabulary import EventType, InstallationStatus, Permissions, Priority

STATUS_EVENTS: dict[InstallationStatus, EventType] = {
    "active": "installation.unsuspended",
    "suspended": "installation.suspended",
    "deleted": "installation.deleted",
}


@handles(AppRead)
def app_read(tx: Transaction, fact: AppRead) -> None:
    tx.put(fact.app)
    tx.ledger.app_id = fact.app.id
    links.distrust_stored_names(tx)
    links.ask_github(tx)


@handles(InstallationSeen)
def seen(tx: Transaction, fact: InstallationSeen) -> None:
    installation = tx.get(Installation, fact.id)
    if installation and _was_wrongly_deleted(tx, installation):
        installation.status, installation.permissions = "active", None
    if installation is None or installation.permissions is None:
        installation = _introduce(tx, installation, fact)
    elif tx.cause.is_read and _may_change(tx, installation):
        installation.checked_at, installation.last_error = tx.now, None
        installation.settings_url = fact.settings_url
        _rename(tx, installation, fact.account)
        _set_permissions(tx, installation, fact.permissions)
        _set_status(tx, installation, fact.status)
        tx.put(installation)
    if installation.status == "deleted":
        return
    if tx.cause.is_webhook:
        recency.reread(tx, installation)
    elif installation.status == "active":
        enqueue(tx, "repositories", installation)


@handles(PermissionsAccepted)
def permissions_accepted(tx: Transaction, fact: PermissionsAccepted) -> None:
    granted = fact.installation.permissions
    known = tx.get(Installation, fact.installation.id)
    is_first_news = known is None or known.permissions is None
    seen(tx, fact.installation)
    installation = tx.one(Installation, fact.installation.id)
    if not _may_change(tx, installation):
        return
    if is_first_news:
        _announce(tx, "installation.permissions_changed", installation, (None, granted))
    installation.checked_at = recency.heard_at(tx)
    _set_permissions(tx, installation, granted)
    tx.put(installation)


@handles(StatusChanged)
def status_changed(tx: Transaction, fact: StatusChanged) -> None:
    installation = tx.one(Installation, fact.installation_id)
    # Nothing comes after an announced deletion, so no later news can outrank it.
    if fact.status == "deleted" and tx.cause.is_webhook:
        installation.deletion_is_final = True
        tx.put(installation)
    elif not _may_change(tx, installation):
        return
    _set_status(tx, installation, fact.status)


@handles(RepositoriesListed)
def repositories_listed(tx: Transaction, fact: RepositoriesListed) -> None:
    installation = tx.one(Installation, fact.installation_id)
    installation.is_listed = True
    tx.put(installation)


@handles(AccountRenamed)
def account_renamed(tx: Transaction, fact: AccountRenamed) -> None:
    installation = tx.get(Installation, fact.installation_id)
    if installation and _may_change(tx, installation):
        _rename(tx, installation, fact.account)
        recency.reread(tx, installation)


def _was_wrongly_deleted(tx: Transaction, installation: Installation) -> bool:
    """For one that a read has just found."""
    is_inferred = installation.status == "deleted" and not installation.deletion_is_final
    return is_inferred and tx.cause.is_read and not recency.is_superseded(tx, installation)


def _may_change(tx: Transaction, installation: Installation) -> bool:
    if installation.status == "deleted":
        return False
    if recency.is_superseded(tx, installation):
        recency.reread(tx, installation)
        return False
    return True


def _introduce(
    tx: Transaction, placeholder: Installation | None, fact: InstallationSeen
) -> Installation:
    installation = placeholder or Installation(
        id=fact.id, account_id=fact.account_id, account=fact.account
    )
    if installation.status == "deleted":
        return installation
    installation.app_id, installation.account_id = fact.app_id, fact.account_id
    installation.account = fact.account or installation.account
    installation.permissions, installation.settings_url = fact.permissions, fact.settings_url
    installation.checked_at, installation.last_error = recency.heard_at(tx), None
    installation.token_epoch += 1
    recency.save(tx, installation)
    if fact.status != "deleted":
        links.name_appeared(tx, installation.account, Target(installation.account_id))
        view = installation_view(installation)
        emit(tx, "installation.created", installation, view, initial=not fact.is_new)
    _set_status(tx, installation, fact.status)
    return installation


def _rename(tx: Transaction, installation: Installation, account: str) -> None:
    # GitHub may leave the account out.
    if (before := installation.account) == account or not account:
        return
    installation.account = account
    recency.save(tx, installation)
    links.name_appeared(tx, account, Target(installation.account_id))
    _announce(tx, "installation.renamed", installation, (before, account))
    fan_out(tx, _rename_repositories, installation.id)


@step("rename account")
def _rename_repositories(tx: Transaction, page: Page) -> None:
    account = tx.one(Installation, page.installation_id).account
    for repository in page.repositories:
        repositories.rename(tx, repository, f"{account}/{repository.name.partition('/')[2]}")


def _set_permissions(tx: Transaction, installation: Installation, granted: Permissions) -> None:
    if (before := installation.permissions) == granted:
        return
    installation.permissions = granted
    installation.token_epoch += 1
    recency.save(tx, installation)
    _announce(tx, "installation.permissions_changed", installation, (before, granted))
    protection.permissions_changed(tx, installation, before)
    enqueue_all(tx, "pulls", installation.id, Priority.SWEEP)


def _set_status(tx: Transaction, installation: Installation, status: InstallationStatus) -> None:
    if installation.status == status:
        return
    installation.status = status
    installation.token_epoch += 1
    recency.save(tx, installation)
    _announce(tx, STATUS_EVENTS[status], installation)
    if status == "active":
        links.ask_github(tx)
        protection.reread_installation(tx, installation.id)
        enqueue_all(tx, "pulls", installation.id, Priority.SWEEP)
    else:
        fan_out(tx, _lose_repositories, installation.id)


@step("lose installation")
def _lose_repositories(tx: Transaction, page: Page) -> None:
    status = tx.one(Installation, page.installation_id).status
    if status == "suspended":
        triggers.lose_access(tx, page.repositories)
    elif status == "deleted":
        repositories.remove(tx, page.repositories)


def _announce(
    tx: Transaction, type: EventType, about: Installation, change: tuple[Any, Any] | None = None
) -> None:
    emit(tx, type, about, installation_view(about), change)
