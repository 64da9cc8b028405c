"""Reading factories."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among, as_list, param
from store.errors import NotFound
from store.tables.installations import Installation, Repository
from store.tables.tenants import Factory, Link
from store.views.tenants import FactoryView

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
LINK_PATTERN = r"^[A-Za-z0-9_.-]{1,100}(/[A-Za-z0-9_.-]{1,100})?$"

_factories, _links = table(Factory), table(Link)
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


def _views(db: Reader, factories: Sequence[Factory]) -> list[FactoryView]:
    links: dict[str, dict[str, None]] = {each.name: {} for each in factories}
    for factory, _, now in db.rows(_CURRENT_NAMES, factories=as_list(links)):
        links[factory][now] = None
    return [FactoryView(f.name, list(links[f.name]), f.resolve_conflicts) for f in factories]


def current_names(db: Reader, factory: str) -> dict[str, str]:
    """From the name that each link was made under to what its target is called now."""
    return {key: now for _, key, now in db.rows(_CURRENT_NAMES, factories=as_list([factory]))}
