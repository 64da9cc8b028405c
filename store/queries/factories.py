"""Reading factories and their links."""

import re
from collections.abc import Iterable, Sequence

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import LAYOUTS, table
from store.db.sql import among, as_list, param
from store.errors import NotFound
from store.queries import repositories
from store.tables.installations import NO_ACCOUNT, Installation, Repository
from store.tables.tenants import Factory, Link
from store.tenants.scope import IS_UNBOUND
from store.views.tenants import FactoryView

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
LINK_PATTERN = r"^[A-Za-z0-9_.-]{1,100}(/[A-Za-z0-9_.-]{1,100})?$"

_factories, _links = table(Factory), table(Link)
_installations, _repositories = table(Installation), table(Repository)

_account_name = (
    sa.select(_installations.c.account)
    .where(_installations.c.account_id == _links.c.account_id, _links.c.repository_id.is_(None))
    .order_by(_installations.c.revision.desc())
    .limit(1)
    .scalar_subquery()
)
_WITH_NAMES = (
    sa.select(sa.func.coalesce(_repositories.c.name, _account_name, _links.c.name), _links)
    .outerjoin_from(
        _links, _repositories, (_repositories.c.id == _links.c.repository_id) & ~_links.c.lapsed
    )
    .where(among(_links.c.factory, param("factories")))
    .order_by(_links.c.factory, _links.c.is_control_plane, _links.c.name_key)
)
_CONTROL_PLANE = sa.select(_links).where(
    _links.c.factory == param("factory"), _links.c.is_control_plane == sa.true()
)
_WAITING = sa.select(_links.c.name_key).where(IS_UNBOUND, _links.c.waiting_serial.is_not(None))
_ACCOUNTS = (
    sa.select(_installations)
    .where(among(sa.func.lower(_installations.c.account, type_=sa.String), param("names")))
    .where(_installations.c.status != "deleted", _installations.c.account_id != NO_ACCOUNT)
    .order_by(_installations.c.revision)
)
_REPOSITORIES = (
    sa.select(_repositories)
    .where(among(_repositories.c.name_key, param("names")), sa.not_(_repositories.c.removed))
    .order_by(_repositories.c.revision)
)


class Namesakes(Struct):
    """What the store last heard to hold some names, by name in lower case."""

    accounts: dict[str, Installation]
    repositories: dict[str, Repository]


class ControlPlane(Struct):
    """Of one repository, in one factory."""

    governed: Repository
    # None if the factory names none.
    name: str | None = None
    # None while it is unbound or has lapsed.
    repository: Repository | None = None
    installation: Installation | None = None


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


def links_of(db: Reader, *factories: str) -> list[tuple[Link, str]]:
    """Each link, and what its target is called now."""
    rows = db.rows(_WITH_NAMES, factories=as_list(factories))
    return [(LAYOUTS[Link].from_row(row[1:]), row[0]) for row in rows]


def waiting_names(db: Reader) -> set[str]:
    return set(db.column(_WAITING))


def namesakes(db: Reader, names: Iterable[str]) -> Namesakes:
    wanted = as_list(names)
    return Namesakes(
        {each.account.lower(): each for each in db.records(Installation, _ACCOUNTS, names=wanted)},
        {each.name_key: each for each in db.records(Repository, _REPOSITORIES, names=wanted)},
    )


def control_plane(db: Reader, factory: str, repository: str) -> ControlPlane:
    with db.snapshot():
        governed = repositories.find(db, factory, repository)
        link = db.first(Link, _CONTROL_PLANE, factory=factory)
        if link is None or link.repository_id is None or link.lapsed:
            return ControlPlane(governed, link.name if link else None)
        found = db.one(Repository, link.repository_id)
        holder = None if found.removed else db.get(Installation, found.installation_id or 0)
        return ControlPlane(governed, found.name, found, holder)


def _views(db: Reader, factories: Sequence[Factory]) -> list[FactoryView]:
    views = {f.name: FactoryView(f.name, [], f.resolve_conflicts, None, [], []) for f in factories}
    for link, name in links_of(db, *views):
        view = views[link.factory]
        if link.is_control_plane:
            view.control_plane = name
        else:
            view.links.append(name)
        if link.account_id is None:
            view.unbound_links.append(name)
        elif link.lapsed:
            view.lapsed_links.append(name)
    for view in views.values():
        view.links = list(dict.fromkeys(view.links))
    return list(views.values())
