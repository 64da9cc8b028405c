"""Repositories and the installations that hold them."""

from functools import cache

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Condition, Statement, param
from store.errors import NotFound
from store.tables.installations import App, Installation, Repository
from store.tenants.scope import EVERYTHING, Scope, scope_of

_installations, _repositories = table(Installation), table(Repository)

# A name can outlive its holder in the store: the one in use wins, then the latest to change.
_candidate = _repositories.alias("candidate")
IS_NAMED: Condition = _repositories.c.id == (
    sa.select(_candidate.c.id)
    .where(_candidate.c.name_key == param("name"))
    .order_by(_candidate.c.removed, _candidate.c.revision.desc())
    .limit(1)
    .scalar_subquery()
)
_HELD = sa.select(_repositories.c.id).where(
    _repositories.c.installation_id == param("id"), sa.not_(_repositories.c.removed)
)
_APP = sa.select(table(App))


def app(db: Reader) -> App | None:
    return db.first(App, _APP)


def named(db: Reader, name: str) -> Repository | None:
    return db.first(Repository, _by_name(EVERYTHING), name=name.lower())


def find(db: Reader, factory: str, name: str) -> Repository:
    statement = _by_name(scope_of(factory))
    repository = db.first(Repository, statement, factory=factory, name=name.lower())
    if repository is None:
        raise unknown(name)
    return repository


def find_by_id(db: Reader, factory: str, repository_id: int) -> Repository:
    statement = _by_id(scope_of(factory))
    repository = db.first(Repository, statement, factory=factory, id=repository_id)
    if repository is None:
        raise NotFound(f"no repository with the id {repository_id} is known")
    return repository


def is_visible(db: Reader, factory: str, repository_id: int) -> bool:
    return bool(db.rows(_by_id(scope_of(factory)), factory=factory, id=repository_id))


def unknown(name: str) -> NotFound:
    return NotFound(f"no repository named {name} is known")


def ids_held_by(db: Reader, installation_id: int) -> set[int]:
    return set(db.column(_HELD, id=installation_id))


def is_readable(db: Reader, repository: Repository) -> bool:
    """Whether its pull requests and protection can be followed."""
    if repository.removed or repository.archived or repository.owner_in_doubt:
        return False
    installation = db.get(Installation, repository.installation_id or 0)
    return installation is not None and installation.status == "active"


def installations(
    db: Reader, factory: str, after: int = 0, limit: int | None = None
) -> list[Installation]:
    statement = (
        sa.select(_installations)
        .where(scope_of(factory).installations, _installations.c.id > after)
        .order_by(_installations.c.id)
        .limit(limit)
    )
    return db.records(Installation, statement, factory=factory)


def find_installation(db: Reader, factory: str, installation_id: int) -> Installation:
    for installation in installations(db, factory, after=installation_id - 1, limit=1):
        if installation.id == installation_id:
            return installation
    raise NotFound(f"no installation with the id {installation_id} is known")


@cache
def _by_name(scope: Scope) -> Statement:
    return sa.select(_repositories).where(IS_NAMED, scope.one_repository)


@cache
def _by_id(scope: Scope) -> Statement:
    return sa.select(_repositories).where(_repositories.c.id == param("id"), scope.one_repository)
