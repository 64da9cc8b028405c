"""Which installation holds each repository, and under what name."""

from collections.abc import Sequence

from store.apply import protection, recency, triggers
from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.db.transaction import Transaction
from store.facts.repositories import (
    RepositoryDetails,
    RepositoryEdited,
    RepositoryHeld,
    RepositoryMentioned,
    RepositoryRead,
    RepositoryRemoved,
)
from store.queue.work import enqueue
from store.tables.installations import Installation, Repository
from store.tenants import links
from store.views.installations import repository_view
from store.vocabulary import EventType, Priority


def _rows_needed(fact: RepositoryMentioned | RepositoryHeld) -> Rows:
    return (Repository, fact.repository.id), (Installation, fact.repository.installation_id or 0)


@handles(RepositoryMentioned, preload=_rows_needed)
def mentioned(tx: Transaction, fact: RepositoryMentioned) -> None:
    details = fact.repository
    repository = tx.get(Repository, details.id)
    if repository is None:
        recency.reread(tx, _introduce(tx, details, is_announced=False))
    elif repository.installation_id is None and details.installation_id and not repository.removed:
        held(tx, RepositoryHeld(details))
        recency.reread(tx, repository)
    elif _differs(repository, details):
        if repository.default_branch is None:
            protection.set_default_branch(tx, repository, details.default_branch)
        recency.reread(tx, repository)


@handles(RepositoryEdited)
def edited(tx: Transaction, fact: RepositoryEdited) -> None:
    details = fact.repository
    mentioned(tx, RepositoryMentioned(details))
    repository = tx.one(Repository, details.id)
    # Under another owner, it is news from before a transfer, or from after one yet to arrive.
    if repository.owner_id == details.owner_id and not recency.is_superseded(tx, repository):
        _update(tx, repository, details)


@handles(RepositoryHeld, preload=_rows_needed)
def held(tx: Transaction, fact: RepositoryHeld) -> None:
    details = fact.repository
    repository = tx.get(Repository, details.id)
    if repository is None:
        _introduce(tx, details, is_announced=tx.cause.is_webhook)
    elif not _differs(repository, details) or _is_uninstalled(tx, details):
        return
    elif recency.is_superseded(tx, repository):
        recency.reread(tx, repository)
    elif repository.removed or _changes_hands(repository, details):
        is_taken_away = repository.installation_id is not None and not repository.removed
        _hand_over(tx, repository, details)
        if is_taken_away and tx.cause.is_webhook:
            # If this is old news, the sender may be suspended by now, and no listing would tell.
            recency.reread(tx, repository)
    else:
        _update(tx, repository, details)


@handles(RepositoryRead)
def read(tx: Transaction, fact: RepositoryRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if fact.name != repository.name or (fact.archived and not repository.archived):
        recency.reread(tx, repository)
    if fact.archived:
        # Even where newer news outranks this read: no trigger may open until the reread is in.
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
        links.bind_repository(tx, repository)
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
        enqueue(tx, "protection", repository)
        enqueue(tx, "pulls", repository)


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
        _welcome(tx, repository, initial=not is_announced and recency.is_first_look(tx))
    return repository


def _hand_over(tx: Transaction, repository: Repository, details: RepositoryDetails) -> None:
    """The old holder's factories see it leave, and the new holder's see it arrive."""
    if repository.installation_id and not repository.removed:
        remove(tx, [repository])
    repository.owner_id = details.owner_id
    repository.installation_id = details.installation_id or repository.installation_id
    rename(tx, repository, details.name)
    repository.removed = False
    recency.save(tx, repository)
    _welcome(tx, repository)
    _update(tx, repository, details)


def _welcome(tx: Transaction, repository: Repository, *, initial: bool = False) -> None:
    owner = repository.name.partition("/")[0]
    if repository.installation_id and not tx.get(Installation, repository.installation_id):
        placeholder = Installation(
            id=repository.installation_id, account_id=repository.owner_id, account=owner
        )
        tx.put(placeholder)
        links.bind_account(tx, owner, repository.owner_id)
        recency.reread(tx, placeholder)
    links.bind_repository(tx, repository)
    emit(tx, "repository.added", repository, repository_view(repository), initial=initial)
    enqueue(tx, "protection", repository, Priority.SWEEP)
    enqueue(tx, "pulls", repository, Priority.SWEEP)


def _differs(repository: Repository, details: RepositoryDetails) -> bool:
    return (
        repository.removed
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
