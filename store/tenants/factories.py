"""Factories: a gateway's tenants, their links and their switch."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from store.apply.feed import emit
from store.db.records import table
from store.db.sql import param
from store.db.transaction import Transaction
from store.errors import Invalid, NotFound
from store.queries import repositories
from store.queries.factories import LINK_PATTERN, NAME_PATTERN, current_names, describe, find
from store.tables.installations import Installation
from store.tables.queue import Run
from store.tables.tenants import Factory, Key, Link
from store.views.tenants import FactoryView
from store.vocabulary import DEFAULT_FACTORY

MOST_LINKS = 10_000

_links, _keys, _runs = table(Link), table(Key), table(Run)
_installations = table(Installation)
_LIVE_ACCOUNT = (
    sa.select(_installations.c.account_id)
    .where(sa.func.lower(_installations.c.account) == param("name"))
    .where(_installations.c.status != "deleted")
    .order_by(_installations.c.revision.desc())
)


def create(tx: Transaction, name: str) -> FactoryView:
    if tx.get(Factory, name.lower()):
        raise Invalid(f"a factory named {name!r} exists already")
    return put(tx, name)


def put(
    tx: Transaction,
    name: str,
    links: Sequence[str] | None = None,
    resolve_conflicts: bool | None = None,
) -> FactoryView:
    """Create or change a factory. What is None stays as it is."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise Invalid(f"{name!r} cannot name a factory; use letters, digits, '.', '_' and '-'")
    before = describe(tx, name) if tx.get(Factory, name.lower()) else None
    factory = tx.get(Factory, name.lower()) or Factory(name=name.lower())
    if resolve_conflicts is not None:
        factory.resolve_conflicts = resolve_conflicts
    tx.put(factory)
    if links is not None:
        _set_links(tx, factory.name, links)
    after = describe(tx, name)
    if after != before:
        _announce(tx, after, before, after)
    return after


def link(tx: Transaction, name: str, targets: Sequence[str]) -> FactoryView:
    return put(tx, name, [*current_names(tx, find(tx, name).name), *targets])


def unlink(tx: Transaction, name: str, targets: Sequence[str]) -> FactoryView:
    kept = current_names(tx, find(tx, name).name)
    for target in targets:
        matches = [key for key, now in kept.items() if target.lower() in (key, now.lower())]
        if not matches:
            raise NotFound(f"factory {name!r} is not linked to {target!r}")
        for key in matches:
            del kept[key]
    return put(tx, name, list(kept))


def delete(tx: Transaction, name: str) -> FactoryView:
    """Its keys die with it, and a later factory of the same name inherits nothing."""
    before = describe(tx, name)
    if before.name == DEFAULT_FACTORY:
        raise Invalid("the default factory cannot be deleted")
    tx.delete(tx.one(Factory, before.name))
    tx.change_many(Link, sa.delete(_links).where(_links.c.factory == before.name))
    own_keys = _keys.c.factory == before.name, _keys.c.revoked_at.is_(None)
    tx.change_many(Key, sa.update(_keys).where(*own_keys).values(revoked_at=tx.now))
    disown = sa.update(_runs).where(_runs.c.factory == before.name).values(factory="")
    tx.change_many(Run, disown)
    _announce(tx, FactoryView(before.name, [], False), before, None)
    return before


def _set_links(tx: Transaction, factory: str, targets: Sequence[str]) -> None:
    wanted = {target.lower(): target for target in reversed(targets)}
    if wanted and factory == DEFAULT_FACTORY:
        raise Invalid("the default factory sees everything; create another one to link")
    if len(wanted) > MOST_LINKS:
        raise Invalid(f"a factory takes at most {MOST_LINKS} links; link whole accounts instead")
    # An old name keeps its link, or sending the same list again would hand it to a stranger.
    new = dict(wanted)
    for made_as, now in current_names(tx, factory).items():
        if kept_by := wanted.keys() & {made_as, now.lower()}:
            for key in kept_by:
                new.pop(key, None)
        else:
            tx.delete(Link(factory=factory, name_key=made_as, name=now))
    for each in [_bound(tx, factory, target) for target in new.values()]:
        tx.put(each)


def _bound(tx: Transaction, factory: str, target: str) -> Link:
    if not re.fullmatch(LINK_PATTERN, target):
        raise Invalid(f"{target!r} cannot be linked; write OWNER or OWNER/REPO")
    made = Link(factory=factory, name_key=target.lower(), name=target)
    if "/" not in target:
        made.account_id = next(iter(tx.column(_LIVE_ACCOUNT, name=made.name_key)), None)
    elif (repository := repositories.named(tx, target)) and not repository.removed:
        made.repository_id = repository.id
    return made


def _announce(tx: Transaction, factory: FactoryView, before: object, after: object) -> None:
    emit(tx, "factory.changed", factory.name, factory, (before, after))
