"""A transfer is a wall: neither account's factories see what is on its other side."""

from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from store.apply import files, links, protection
from store.db.records import table
from store.db.transaction import Transaction
from store.facts import Fact
from store.facts.repositories import RepositoryDetails, RepositoryMentioned
from store.tables.installations import NO_ACCOUNT, Repository
from store.tables.pulls import Claim, Pull
from store.tables.troubles import Failure

_claims, _failures, _pulls = table(Claim), table(Failure), table(Pull)


def change_owner(tx: Transaction, repository: Repository, details: RepositoryDetails) -> None:
    """For one that is removed. No event tells of these changes, as each would name both sides."""
    protection.forget(tx, [repository])
    files.forget(tx, [repository])
    pulls = sa.update(_pulls).where(_pulls.c.repository_id == repository.id)
    tx.change_many(Pull, pulls.values(inherited=True))
    # A claim that is held stays so, as the news may be wrong and the build may go on.
    claims = sa.update(_claims).where(_claims.c.repository_id == repository.id)
    tx.change_many(Claim, claims.values(attempt=0))
    tx.change_many(Failure, sa.delete(_failures).where(_failures.c.repository_id == repository.id))
    with links.following_transfer(tx, repository, to=details.owner_id):
        former = {*(repository.former_owner_ids or ()), repository.owner_id}
        repository.former_owner_ids = sorted(former - {details.owner_id})
        repository.owner_id, repository.owned_since = details.owner_id, tx.next_serial()
        repository.installation_id = details.installation_id
        repository.name, repository.name_key = details.name, details.name.lower()
        repository.default_branch = details.default_branch
        repository.archived = bool(details.archived)
        tx.put(repository)


def within_present_owner(tx: Transaction, facts: Iterable[Fact]) -> Iterator[Fact]:
    """A delivery's facts, to be applied as they are drawn. They stop after the mention of a
    repository, if that has not left it with the delivery's account."""
    for fact in facts:
        yield fact
        if isinstance(fact, RepositoryMentioned):
            stored = tx.one(Repository, fact.repository.id)
            if fact.repository.owner_id not in (stored.owner_id, NO_ACCOUNT):
                return
