"""Binding links to numeric ids. Once bound, a link never passes to whoever takes the name."""

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import param
from store.db.transaction import Transaction
from store.tables.installations import Repository
from store.tables.tenants import Link
from store.tenants.scope import IS_UNBOUND

_links = table(Link)
_UNBOUND = sa.select(_links).where(_links.c.name_key == param("name"), IS_UNBOUND)


def bind_account(tx: Transaction, login: str, account_id: int) -> None:
    for link in tx.records(Link, _UNBOUND, name=login.lower()):
        link.account_id = account_id
        tx.put(link)


def bind_repository(tx: Transaction, repository: Repository) -> None:
    for link in tx.records(Link, _UNBOUND, name=repository.name_key):
        link.repository_id = repository.id
        tx.put(link)
