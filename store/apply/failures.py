"""Showing a failed read as the `lastError` of what it was about."""

import sqlalchemy as sa

from store.apply import protection
from store.apply.handlers import handles
from store.db.records import table
from store.db.transaction import Transaction
from store.facts.failures import (
    ChecksFailed,
    InstallationReadFailed,
    ProtectionReadFailed,
    PullListingFailed,
)
from store.queries.pulls import due_for_check
from store.tables.installations import Installation, Repository
from store.tables.pulls import Pull

_pulls = table(Pull)


@handles(InstallationReadFailed)
def installation_failed(tx: Transaction, fact: InstallationReadFailed) -> None:
    installation = tx.one(Installation, fact.installation_id)
    installation.last_error = fact.error
    tx.put(installation)


@handles(ProtectionReadFailed)
def protection_failed(tx: Transaction, fact: ProtectionReadFailed) -> None:
    protection.read_failed(tx, tx.one(Repository, fact.repository_id), fact.error)


@handles(PullListingFailed)
def listing_failed(tx: Transaction, fact: PullListingFailed) -> None:
    still_open = _pulls.c.repository_id == fact.repository_id, _pulls.c.state == "open"
    tx.change_many(Pull, sa.update(_pulls).where(*still_open).values(last_error=fact.error))


@handles(ChecksFailed)
def checks_failed(tx: Transaction, fact: ChecksFailed) -> None:
    for pull in due_for_check(tx, [fact.repository_id], until=tx.now):
        pull.last_error = fact.error
        tx.put(pull)
