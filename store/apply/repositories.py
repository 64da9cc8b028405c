"""Which account and installation hold each repository, and under what name."""

from collections.abc import Sequence

import msgspec

from store.apply import files, links, protection, recency, transfers, triggers
from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.db.transaction import Transaction
from store.facts.links import Target
from store.facts.repositories import (
    RepositoryDetails,
    RepositoryEdited,
    RepositoryHeld,
    RepositoryMentioned,
    RepositoryRead,
    RepositoryRemoved,
)
from store.queue.work import enqueue
from store.tables.installations import NO_ACCOUNT, Installation, Repository
from store.views.installations import repository_view
from store.vocabulary import EventType, Priority


def _rows_needed(fact: RepositoryMentioned | RepositoryHeld) -> Rows:
    return (Repository, fact.repository.id), (Installation, fact.repository.installation_id or 0)


@handles(RepositoryMentioned, preload=_rows_needed)
def mentioned(tx: Transaction, fact: RepositoryMentioned) -> None:
    details = fact.repository
    repository = tx.get(Repository, details.id)
    if details.owner_id == NO_ACCOUNT:
        details = _with_likely_owner(tx, repository, details)
    if repository is None:
        repository = _introduce(tx, details, is_announced=False)
    elif not _differs(repository, details):
        return
    elif details.owner_id != repository.owner_id:
        # From a former owner it is most likely old news. From any other, it tells of a transfer.
        is_former = details.owner_id in (repository.former_owner_ids or ())
        if not (is_former or _is_uninstalled(tx, details) or recency.is_superseded(tx, repository)):
            _hand_over(tx, repository, details)
    elif repository.installation_id is None and details.installation_id and not repository.removed:
        held(tx, RepositoryHeld(details))
    elif repository.default_branch is None:
        protection.set_default_branch(tx, repository, details.default_branch)
    recency.reread(tx, repository)


@handles(RepositoryEdited)
def edited(tx: Transaction, fact: RepositoryEdited) -> None:
    repository = tx.one(Repository, fact.repository.id)
    if not recency.is_superseded(tx, repository):
        _update(tx, repository, fact.repository)


@handles(RepositoryHeld, preload=_rows_needed)
def held(tx: Transaction, fact: RepositoryHeld) -> None:
    details = fact.repository
    repository = tx.get(Repository, details.id)
    if repository is None:
        _introduce(tx, details, is_announced=tx.cause.is_webhook)
        return
    if not _differs(repository, details) or _is_uninstalled(tx, details):
        return
    # A late `added` must not take a repository from the account that has it now.
    is_contested = details.owner_id != repository.owner_id and not repository.removed
    if recency.is_superseded(tx, repository) or (is_contested and tx.cause.is_webhook):
        recency.reread(tx, repository)
    elif repository.removed or _changes_hands(repository, details):
        if tx.cause.is_webhook and _changes_hands(repository, details):
            # If this is old news, the sender may be suspended by now, and no listing would tell.
            recency.reread(tx, repository)
        _hand_over(tx, repository, details)
    else:
        _update(tx, repository, details)
        if repository.owner_in_doubt and tx.cause.is_read:
            repository.owner_in_doubt = False
            tx.put(repository)
            _reread_contents(tx, repository)


@handles(RepositoryRead)
def read(tx: Transaction, fact: RepositoryRead) -> None:
    """Applies even where newer news outranks it: both changes only stop things until the reread."""
    repository = tx.one(Repository, fact.repository_id)
    is_outranked = fact.archived and recency.is_superseded(tx, repository)
    if fact.name != repository.name or is_outranked:
        recency.reread(tx, repository)
    if not repository.shares_owner_with(fact.name):
        # A public repository can still be read with the token of the account that it has left.
        repository.owner_in_doubt = True
        tx.put(repository)
    elif fact.archived:
        _set_archived(tx, repository, True)


@handles(RepositoryRemoved)
def removed(tx: Transaction, fact: RepositoryRemoved) -> None:
    repository = tx.get(Repository, fact.repository_id)
    if repository is None or repository.removed:
        return
    holder = repository.installation_id
    if holder and fact.installation_id not in (None, holder):
        return
    if recency.is_superseded(tx, repository):
        recency.reread(tx, repository)
    else:
        remove(tx, [repository])


def remove(tx: Transaction, gone: Sequence[Repository]) -> None:
    triggers.lose_access(tx, gone)
    protection.forget(tx, gone)
    files.forget(tx, gone)
    for repository in gone:
        repository.removed = True
        recency.save(tx, repository)
        emit(tx, "repository.removed", repository, repository_view(repository))


def rename(tx: Transaction, repository: Repository, name: str) -> None:
    if (before := repository.name) == name:
        return
    repository.name, repository.name_key = name, name.lower()
    recency.save(tx, repository)
    if not repository.removed:
        links.name_appeared(tx, name, Target(repository.owner_id, repository.id))
    emit(tx, "repository.renamed", repository, repository_view(repository), (before, name))


def _update(tx: Transaction, repository: Repository, details: RepositoryDetails) -> None:
    rename(tx, repository, details.name)
    protection.set_default_branch(tx, repository, details.default_branch)
    _set_archived(tx, repository, details.archived)


def _set_archived(tx: Transaction, repository: Repository, archived: bool | None) -> None:
    if archived is None or archived == repository.archived:
        return
    repository.archived = archived
    recency.save(tx, repository)
    event: EventType = "repository.archived" if archived else "repository.unarchived"
    emit(tx, event, repository, repository_view(repository))
    if archived:
        triggers.lose_access(tx, [repository])
    else:
        _reread_contents(tx, repository)


def _introduce(tx: Transaction, details: RepositoryDetails, *, is_announced: bool) -> Repository:
    repository = Repository(
        id=details.id,
        node_id=details.node_id,
        name=details.name,
        name_key=details.name.lower(),
        owner_id=details.owner_id,
        installation_id=details.installation_id,
        default_branch=details.default_branch,
        removed=_is_uninstalled(tx, details),
        archived=bool(details.archived),
    )
    recency.save(tx, repository)
    if not repository.removed:
        holder = tx.get(Installation, details.installation_id or 0)
        is_news = is_announced or (holder is not None and holder.is_listed)
        _welcome(tx, repository, initial=not is_news)
        # With thousands of small installations, this spares many a request of their own.
        if details.may_have_pulls or not tx.cause.is_read:
            enqueue(tx, "pulls", repository, Priority.SWEEP)
    return repository


def _hand_over(tx: Transaction, repository: Repository, details: RepositoryDetails) -> None:
    """The old holder's factories see it leave, and the new holder's see it arrive."""
    is_transfer = details.owner_id != repository.owner_id
    if (repository.installation_id or is_transfer) and not repository.removed:
        # The sender belongs to the new account, and is not for the old one to know.
        cause, tx.cause = tx.cause, msgspec.structs.replace(tx.cause, actor=None)
        remove(tx, [repository])
        tx.cause = cause
    if is_transfer:
        transfers.change_owner(tx, repository, details)
    repository.installation_id = details.installation_id or repository.installation_id
    rename(tx, repository, details.name)
    repository.removed = repository.owner_in_doubt = False
    recency.save(tx, repository)
    _welcome(tx, repository)
    enqueue(tx, "pulls", repository, Priority.SWEEP)
    _update(tx, repository, details)


def _welcome(tx: Transaction, repository: Repository, *, initial: bool = False) -> None:
    if repository.installation_id and not tx.get(Installation, repository.installation_id):
        placeholder = Installation(
            id=repository.installation_id,
            account_id=repository.owner_id,
            account=repository.name.partition("/")[0],
        )
        tx.put(placeholder)
        links.name_appeared(tx, placeholder.account, Target(repository.owner_id))
        recency.reread(tx, placeholder)
    links.name_appeared(tx, repository.name, Target(repository.owner_id, repository.id))
    emit(tx, "repository.added", repository, repository_view(repository), initial=initial)
    enqueue(tx, "protection", repository, Priority.SWEEP)


def _reread_contents(tx: Transaction, repository: Repository) -> None:
    """After a time in which they were not followed."""
    protection.reread(tx, repository)
    enqueue(tx, "pulls", repository)


def _with_likely_owner(
    tx: Transaction, repository: Repository | None, details: RepositoryDetails
) -> RepositoryDetails:
    """For a payload whose `owner` is null."""
    if installation := tx.get(Installation, details.installation_id or 0):
        return msgspec.structs.replace(details, owner_id=installation.account_id)
    return msgspec.structs.replace(details, owner_id=repository.owner_id) if repository else details


def _differs(repository: Repository, details: RepositoryDetails) -> bool:
    return (
        repository.removed
        or repository.owner_in_doubt
        or repository.name != details.name
        or details.default_branch not in (None, repository.default_branch)
        or details.archived not in (None, repository.archived)
        or _changes_hands(repository, details)
    )


def _changes_hands(repository: Repository, details: RepositoryDetails) -> bool:
    other_holder = details.installation_id not in (None, repository.installation_id)
    return other_holder or details.owner_id != repository.owner_id


def _is_uninstalled(tx: Transaction, details: RepositoryDetails) -> bool:
    installation = tx.get(Installation, details.installation_id or 0)
    return installation is not None and installation.status == "deleted"
