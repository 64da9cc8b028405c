"""Factories: a gateway's tenants, their links, their switch and their rate limit."""

import math
import re
import time
from collections.abc import Sequence

import sqlalchemy as sa
from msgspec import Struct

from store.errors import Invalid, NotFound
from store.feed import emit
from store.queries import repositories
from store.records import table
from store.sql import among, as_list, param
from store.tables import Factory, Installation, Key, Link, Repository, Run
from store.transaction import Reader, Transaction
from store.views import FactoryView
from store.vocabulary import DEFAULT_FACTORY

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
LINK_PATTERN = r"^[A-Za-z0-9_.-]{1,100}(/[A-Za-z0-9_.-]{1,100})?$"
MOST_LINKS = 10_000
RATE_WINDOW_SECONDS = 60

_factories, _links, _keys, _runs = table(Factory), table(Link), table(Key), table(Run)
_installations, _repositories = table(Installation), table(Repository)

_account_name = (
    sa.select(_installations.c.account)
    .where(_installations.c.account_id == _links.c.account_id)
    .order_by(_installations.c.revision.desc())
    .limit(1)
    .scalar_subquery()
)
_CURRENT_NAMES = (
    sa.select(
        _links.c.factory,
        _links.c.name_key,
        sa.func.coalesce(_repositories.c.name, _account_name, _links.c.name),
    )
    .outerjoin(_repositories, _repositories.c.id == _links.c.repository_id)
    .where(among(_links.c.factory, param("factories")))
    .order_by(_links.c.factory, _links.c.name_key)
)
_LIVE_ACCOUNT = (
    sa.select(_installations.c.account_id)
    .where(sa.func.lower(_installations.c.account) == param("name"))
    .where(_installations.c.status != "deleted")
    .order_by(_installations.c.revision.desc())
)


class Allowance(Struct):
    limit: int
    remaining: int
    resets_at: float
    granted: bool

    @property
    def retry_after(self) -> int:
        return max(1, math.ceil(self.resets_at - time.time()))


def find(db: Reader, name: str) -> Factory:
    factory = db.get(Factory, name.lower()) if re.fullmatch(NAME_PATTERN, name) else None
    if factory is None:
        raise NotFound(f"no factory is named {name!r}; `hookstate factories list` shows them")
    return factory


def describe(db: Reader, name: str) -> FactoryView:
    return _views(db, [find(db, name)])[0]


def page(db: Reader, after: str = "", limit: int | None = None) -> list[FactoryView]:
    name = _factories.c.name
    statement = sa.select(_factories).where(name > after).order_by(name).limit(limit)
    return _views(db, db.records(Factory, statement))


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
    return put(tx, name, [*_current_names(tx, find(tx, name).name), *targets])


def unlink(tx: Transaction, name: str, targets: Sequence[str]) -> FactoryView:
    kept = _current_names(tx, find(tx, name).name)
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


def spend_request(tx: Transaction, name: str, limit: int) -> Allowance:
    """Count one request that makes hookstate call GitHub. Stored, so that replicas share it."""
    factory = find(tx, name)
    if tx.now >= factory.window_ends_at:
        factory.window_ends_at, factory.window_requests = tx.now + RATE_WINDOW_SECONDS, 0
    granted = factory.window_requests < limit
    if granted:
        factory.window_requests += 1
        tx.put(factory)
    return Allowance(
        limit, max(0, limit - factory.window_requests), factory.window_ends_at, granted
    )


def _views(db: Reader, factories: Sequence[Factory]) -> list[FactoryView]:
    links: dict[str, dict[str, None]] = {each.name: {} for each in factories}
    for factory, _, now in db.rows(_CURRENT_NAMES, factories=as_list(links)):
        links[factory][now] = None
    return [FactoryView(f.name, list(links[f.name]), f.resolve_conflicts) for f in factories]


def _current_names(db: Reader, factory: str) -> dict[str, str]:
    """From the name that each link was made under to what its target is called now."""
    return {key: now for _, key, now in db.rows(_CURRENT_NAMES, factories=as_list([factory]))}


def _set_links(tx: Transaction, factory: str, targets: Sequence[str]) -> None:
    wanted = {target.lower(): target for target in reversed(targets)}
    if wanted and factory == DEFAULT_FACTORY:
        raise Invalid("the default factory sees everything; create another one to link")
    if len(wanted) > MOST_LINKS:
        raise Invalid(f"a factory takes at most {MOST_LINKS} links; link whole accounts instead")
    # An old name keeps its link, or sending the same list again would hand it to a stranger.
    new = dict(wanted)
    for made_as, now in _current_names(tx, factory).items():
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
