"""What an access report is made from."""

from collections.abc import Callable
from functools import cache
from heapq import merge
from itertools import islice
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import LAYOUTS, Row, table
from store.db.sql import Statement, among, as_list, param
from store.queries import repositories
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection
from store.tables.tenants import Link
from store.tenants.scope import IS_UNBOUND, Scope, scope_of
from store.vocabulary import AccessStatus, Permissions

_installations, _links = table(Installation), table(Link)
_protections, _repositories = table(Protection), table(Repository)

_JOINED = (
    sa.select(_repositories, _installations, _protections)
    .outerjoin_from(
        _repositories, _installations, _installations.c.id == _repositories.c.installation_id
    )
    .outerjoin(_protections, _protections.c.repository_id == _repositories.c.id)
)
_INSTALLATION_AT = len(_repositories.columns)
_PROTECTION_AT = _INSTALLATION_AT + len(_installations.columns)

_unbound = sa.select(_links.c.name).where(
    _links.c.factory == param("factory"), _links.c.name_key.like("%/%"), IS_UNBOUND
)
_UNBOUND_NAMED = _unbound.where(_links.c.name_key == param("name"))
_UNBOUND_PAGE = (
    _unbound.where(_links.c.name_key > param("name"))
    .order_by(_links.c.name_key)
    .limit(param("limit"))
)
_GRANTS = (
    sa.select(_installations.c.permissions).where(_installations.c.permissions != "").distinct()
)

# The status that an access report arrives at from its findings, so that a page can be filtered
# without building every report. A test holds the two together.
_STATUS = sa.case(
    (_repositories.c.removed, "fail"),
    (sa.func.coalesce(_installations.c.status, "") != "active", "fail"),
    (sa.not_(among(sa.func.coalesce(_installations.c.permissions, ""), param("enough"))), "warn"),
    (sa.func.coalesce(_protections.c.reason, "not_checked") == "not_checked", "warn"),
    (_protections.c.pull_request == "not_required", "warn"),
    (_protections.c.app_can_bypass, "warn"),
    else_="pass",
)

Position = tuple[str, int]
START: Position = ("", 0)


class AccessState(Struct):
    name: str
    # None for a link to a repository that no installation has shown yet.
    repository: Repository | None = None
    installation: Installation | None = None
    protection: Protection | None = None

    @property
    def position(self) -> Position:
        return self.name.lower(), self.repository.id if self.repository else 0


def one(db: Reader, factory: str, name: str) -> AccessState:
    given = {"factory": factory, "name": name.lower()}
    for row in db.rows(_by_name(scope_of(factory)), **given):
        return _state(row)
    for linked_as in db.column(_UNBOUND_NAMED, **given):
        return AccessState(linked_as)
    raise repositories.unknown(name)


def page(
    db: Reader,
    factory: str,
    after: Position = START,
    limit: int = 2**31 - 1,
    status: AccessStatus | None = None,
    is_enough: Callable[[Permissions], bool] = bool,
) -> list[AccessState]:
    """In order of name. To filter by `status`, say which granted permissions are enough."""
    given = {"factory": factory, "name": after[0], "id": after[1], "limit": limit}
    enough = [g for g in db.column(_GRANTS) if is_enough(msgspec.json.decode(g))] if status else []
    statement = _page(scope_of(factory), status is not None)
    known = map(_state, db.rows(statement, **given, status=status, enough=as_list(enough)))
    unbound = map(
        AccessState, db.column(_UNBOUND_PAGE, **given) if status in (None, "fail") else []
    )
    return list(islice(merge(known, unbound, key=lambda each: each.position), limit))


def _state(row: Row) -> AccessState:
    repository = LAYOUTS[Repository].from_row(row[:_INSTALLATION_AT])
    state = AccessState(repository.name, repository)
    if row[_INSTALLATION_AT] is not None:
        state.installation = LAYOUTS[Installation].from_row(row[_INSTALLATION_AT:_PROTECTION_AT])
    if row[_PROTECTION_AT] is not None:
        state.protection = LAYOUTS[Protection].from_row(row[_PROTECTION_AT:])
    return state


@cache
def _by_name(scope: Scope) -> Statement:
    return _JOINED.where(repositories.IS_NAMED, scope.one_repository)


@cache
def _page(scope: Scope, by_status: bool) -> Statement:
    order = _repositories.c.name_key, _repositories.c.id
    statement: sa.Select[Any] = _JOINED.where(
        scope.listed_repositories,
        sa.tuple_(*order) > sa.tuple_(param("name"), param("id")),
    )
    if by_status:
        statement = statement.where(param("status") == _STATUS)
    return statement.order_by(*order).limit(param("limit"))
