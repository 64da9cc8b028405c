"""Factories: a gateway's tenants, their links, their control plane and their switch.

`confirmed` is GitHub's word on who holds the names being linked; a name that it lacks waits for
that word. Where it is None, reconciling is off, and the stored names serve.
"""

import re
from collections.abc import Sequence

import sqlalchemy as sa
from msgspec import UNSET, UnsetType

from store.apply import links as binding
from store.apply.feed import emit
from store.db.reader import Reader
from store.db.records import table
from store.db.transaction import Transaction
from store.errors import Invalid, NotFound
from store.facts.links import Target, Targets
from store.queries.factories import LINK_PATTERN, NAME_PATTERN, describe, find, links_of, namesakes
from store.tables.feed import Event
from store.tables.pulls import Claim
from store.tables.queue import Run
from store.tables.tenants import Factory, Link
from store.tenants import keys
from store.views.tenants import FactoryView
from store.vocabulary import DEFAULT_FACTORY

MOST_LINKS = 10_000

_claims, _events, _links, _runs = table(Claim), table(Event), table(Link), table(Run)


def create(tx: Transaction, name: str) -> FactoryView:
    if tx.get(Factory, name.lower()):
        raise Invalid(f"a factory named {name!r} exists already")
    return put(tx, name)


def put(
    tx: Transaction,
    name: str,
    links: Sequence[str] | None = None,
    resolve_conflicts: bool | None = None,
    control_plane: str | UnsetType | None = UNSET,
    *,
    keeps_links: bool = False,
    confirmed: Targets | None = None,
) -> FactoryView:
    """Create or change a factory. What is left out stays as it is.

    `links` replace those that it has, or with `keeps_links` are added to them.
    """
    if not re.fullmatch(NAME_PATTERN, name):
        raise Invalid(f"{name!r} cannot name a factory; use letters, digits, '.', '_' and '-'")
    stored = tx.get(Factory, name.lower())
    before = describe(tx, name) if stored else None
    factory = stored or Factory(name=name.lower())
    if resolve_conflicts is not None and resolve_conflicts != factory.resolve_conflicts:
        factory.resolve_conflicts, factory.switched_off = resolve_conflicts, not resolve_conflicts
    tx.put(factory)
    if links is not None:
        if links and factory.name == DEFAULT_FACTORY:
            raise Invalid("the default factory sees everything; create another one to link")
        kept = [link.name_key for link, _ in _links_of(tx, name)] if keeps_links else []
        _set_links(tx, factory.name, [*kept, *links], confirmed)
    if control_plane is not UNSET:
        if control_plane is not None and "/" not in control_plane:
            raise Invalid(f"{control_plane!r} cannot be a control plane; write OWNER/REPO")
        named = [control_plane] if control_plane else []
        _set_links(tx, factory.name, named, confirmed, is_control_plane=True)
    after = describe(tx, name)
    if after != before:
        emit(tx, "factory.changed", factory.name, after, (before, after))
    return after


def unlink(tx: Transaction, name: str, targets: Sequence[str]) -> FactoryView:
    made, unwanted = _links_of(tx, find(tx, name).name), {t.lower(): t for t in targets}
    for unknown in unwanted.keys() - {each for _, names in made for each in names}:
        raise NotFound(f"factory {name!r} is not linked to {unwanted[unknown]!r}")
    kept = [link.name_key for link, names in made if names.isdisjoint(unwanted)]
    return put(tx, name, kept, confirmed={})


def delete(tx: Transaction, name: str) -> FactoryView:
    """Its keys die with it, and a later factory of the same name inherits nothing."""
    before = describe(tx, name)
    name = before.name
    if name == DEFAULT_FACTORY:
        raise Invalid("the default factory cannot be deleted")
    tx.delete(tx.one(Factory, name))
    emit(tx, "factory.changed", name, FactoryView(name, [], False, None, [], []), (before, None))
    tx.change_many(Link, sa.delete(_links).where(_links.c.factory == name))
    keys.revoke_all(tx, name)
    for kind, rows in ((Run, _runs), (Claim, _claims)):
        tx.change_many(kind, sa.update(rows).where(rows.c.factory == name).values(factory=""))
    own_events = _events.c.type == "factory.changed", _events.c.factory == name
    tx.change_many(Event, sa.update(_events).where(*own_events).values(factory=None))
    return before


def names_to_confirm(
    db: Reader, factory: str, names: Sequence[str], *, is_control_plane: bool = False
) -> set[str]:
    """Those that would make a new link, or are the names of unbound ones."""
    _check(names)
    made = _links_of(db, factory, is_control_plane)
    bound = {each for link, known_as in made if link.account_id for each in known_as}
    return {name.lower() for name in names} - bound


def _set_links(
    tx: Transaction,
    factory: str,
    names: Sequence[str],
    confirmed: Targets | None,
    is_control_plane: bool = False,
) -> None:
    _check(names)
    wanted = {name.lower(): name for name in reversed(names)}
    # An old name keeps its link, or sending the same list again would hand it to a stranger.
    new, unbound = dict(wanted), []
    for made, known_as in _links_of(tx, factory, is_control_plane):
        kept_by = wanted.keys() & known_as
        for key in kept_by:
            new.pop(key, None)
        if not kept_by:
            tx.delete(made)
        elif made.account_id is None:
            unbound.append(made)
    for key, name in new.items():
        made = Link(factory=factory, is_control_plane=is_control_plane, name_key=key, name=name)
        made.waiting_serial = None if confirmed is None else tx.next_serial()
        tx.put(made)
        unbound.append(made)
    binding.bind(tx, unbound, _stored_targets(tx, unbound) if confirmed is None else confirmed)
    if any(made.waiting_serial for made in unbound):
        binding.ask_github(tx)


def _check(names: Sequence[str]) -> None:
    if len({name.lower() for name in names}) > MOST_LINKS:
        raise Invalid(f"a factory takes at most {MOST_LINKS} links; link whole accounts instead")
    for name in names:
        if not re.fullmatch(LINK_PATTERN, name):
            raise Invalid(f"{name!r} cannot be linked; write OWNER or OWNER/REPO")


def _stored_targets(db: Reader, links: Sequence[Link]) -> Targets:
    stored = namesakes(db, (each.name_key for each in links))
    return {name: Target(each.account_id) for name, each in stored.accounts.items()} | {
        name: Target(each.owner_id, each.id) for name, each in stored.repositories.items()
    }


def _links_of(
    db: Reader, factory: str, is_control_plane: bool = False
) -> list[tuple[Link, set[str]]]:
    """Each with the names that it answers to: the one it was made with, and its target's now."""
    return [
        (link, {link.name_key, current_name.lower()})
        for link, current_name in links_of(db, factory.lower())
        if link.is_control_plane == is_control_plane
    ]
