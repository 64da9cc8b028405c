"""Binding links to numeric ids. Once bound, a link never passes to whoever takes the name.

A delivery may be old, and name a repository by what is now another's name. So while GitHub can be
asked, only its answer binds a link, and a delivery only says when to ask.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from store.apply.feed import emit
from store.apply.handlers import handles
from store.db.records import table
from store.db.sql import among, as_list, param, using_index
from store.db.transaction import Transaction
from store.facts.links import NamesResolved, Target, Targets
from store.queries.factories import describe
from store.queue.work import enqueue
from store.tables.installations import NO_ACCOUNT, Repository
from store.tables.tenants import Link
from store.tenants.scope import IS_UNBOUND
from store.vocabulary import Priority

_links = table(Link)
_UNBOUND = using_index(sa.select(_links), _links, "links_by_name").where(
    among(_links.c.name_key, param("names")), IS_UNBOUND
)
_OF_REPOSITORY = sa.select(_links).where(
    among(_links.c.account_id, param("accounts")), _links.c.repository_id == param("id")
)


@handles(NamesResolved)
def resolved(tx: Transaction, fact: NamesResolved) -> None:
    unbound = tx.records(Link, _UNBOUND, names=as_list(fact.targets))
    answered = [link for link in unbound if (link.waiting_serial or 0) < tx.cause.start_serial]
    with _announcing(tx, answered):
        bind(tx, answered, fact.targets)


def name_appeared(tx: Transaction, name: str, target: Target) -> None:
    if target.account_id == NO_ACCOUNT:
        return
    for link in tx.records(Link, _UNBOUND, names=as_list([name.lower()])):
        if link.waiting_serial is None:
            bind(tx, [link], {link.name_key: target})
        else:
            ask_github(tx)


def bind(tx: Transaction, links: Iterable[Link], targets: Targets) -> None:
    """A link whose name is not among the targets stays unbound."""
    tx.preload(Repository, (each.repository_id for each in targets.values() if each.repository_id))
    for link in (each for each in links if each.name_key in targets):
        link.account_id, link.repository_id = targets[link.name_key]
        link.waiting_serial = None
        if link.repository_id:
            # It may have been transferred since GitHub answered.
            link.lapsed = tx.one(Repository, link.repository_id).owner_id != link.account_id
        tx.put(link)


def distrust_stored_names(tx: Transaction) -> None:
    """For links that were made while GitHub could not be asked."""
    made_without = sa.update(_links).where(IS_UNBOUND, _links.c.waiting_serial.is_(None))
    tx.change_many(Link, made_without.values(waiting_serial=tx.next_serial()))


def ask_github(tx: Transaction) -> None:
    enqueue(tx, "links", None, Priority.REQUESTED)


@contextmanager
def following_transfer(tx: Transaction, repository: Repository, to: int) -> Iterator[None]:
    """Links lapse when a repository leaves their account, and hold again if it comes back."""
    former_name, accounts = repository.name, as_list([repository.owner_id, to])
    affected = tx.records(Link, _OF_REPOSITORY, accounts=accounts, id=repository.id)
    with _announcing(tx, affected):
        yield
        for link in affected:
            link.lapsed = link.account_id != to
            if link.lapsed:
                link.name = former_name
            tx.put(link)


@contextmanager
def _announcing(tx: Transaction, links: Iterable[Link]) -> Iterator[None]:
    before = {factory: describe(tx, factory) for factory in sorted({k.factory for k in links})}
    yield
    for factory, was in before.items():
        if (now := describe(tx, factory)) != was:
            emit(tx, "factory.changed", factory, now, (was, now))
