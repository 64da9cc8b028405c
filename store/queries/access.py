"""What access reports are made from, and how they are filtered and counted."""

from collections import Counter
from collections.abc import Collection
from functools import cache, lru_cache
from heapq import merge
from itertools import islice
from typing import Any

import sqlalchemy as sa
from msgspec import Struct, field

from store.db.reader import Reader
from store.db.records import LAYOUTS, Row, table
from store.db.sql import Statement, among, as_list, param
from store.findings import AWAITING_A_READ, FindingCode, status_of
from store.queries import findings, repositories
from store.queries.findings import Grants
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection
from store.tables.queue import Work
from store.tables.tenants import Link
from store.tenants.scope import IS_VACANT, Scope, scope_of
from store.vocabulary import AccessStatus

_installations, _links, _work = table(Installation), table(Link), table(Work)
_protections, _repositories = table(Protection), table(Repository)

_JOINED = _repositories.outerjoin(
    _installations, _installations.c.id == _repositories.c.installation_id
).outerjoin(_protections, _protections.c.repository_id == _repositories.c.id)
# Reading one report is a hot path, and each column costs, so the repository gives only three.
_STATES = sa.select(
    *_repositories.c["name", "id", "default_branch"],
    findings.CANDIDATES,
    _installations,
    _protections,
).select_from(_JOINED)
_BY_ID = _STATES.where(_repositories.c.id == param("id"))
_INSTALLATION_COLUMNS = len(_installations.columns)

_link_name = sa.func.lower(_links.c.name)
_vacant = sa.select(_links.c.name, _links.c.lapsed).where(
    _links.c.factory == param("factory"), IS_VACANT
)
_VACANT_NAMED = _vacant.where(_link_name == param("name"))
_VACANT_COUNTS = _vacant.with_only_columns(_links.c.lapsed, sa.func.count()).group_by(
    _links.c.lapsed
)
_VACANT_PAGE = _vacant.where(
    _link_name > param("name"), _link_name.like(param("pattern"), escape="/")
)

_QUEUED = sa.select(_work.c.subject, _work.c.due_at, _work.c.lease).where(
    _work.c.kind == "protection", among(_work.c.subject, param("ids"))
)

Position = tuple[str, int]
START: Position = ("", 0)


class AccessState(Struct):
    name: str
    findings: tuple[FindingCode, ...] = ("not_installed",)
    # None for a link to a repository that no installation has shown yet, or that has left.
    repository_id: int | None = None
    default_branch: str | None = None
    installation: Installation | None = None
    protection: Protection = field(default_factory=lambda: Protection(repository_id=0))
    # When a queued read of its protection is due, 0 for now. Looked up only if a finding awaits it.
    read_due_at: float | None = None

    @property
    def is_held(self) -> bool:
        return self.installation is not None and "not_installed" not in self.findings


def one(db: Reader, factory: str, name: str) -> AccessState:
    given = {"factory": factory, "name": name.lower()}
    for state in _states(db, db.rows(_by_name(scope_of(factory)), **given)):
        return state
    for linked_as, is_lapsed in db.rows(_VACANT_NAMED, **given):
        return AccessState(linked_as, _of_link(is_lapsed))
    raise repositories.unknown(name)


def by_id(db: Reader, repository_id: int) -> AccessState:
    """For a repository that the caller is already known to see."""
    return _states(db, db.rows(_BY_ID, id=repository_id))[0]


def page(
    db: Reader,
    factory: str,
    grants: Grants,
    statuses: Collection[AccessStatus],
    codes: Collection[FindingCode],
    containing: str,
    after: Position,
    limit: int,
) -> list[AccessState]:
    """In order of name. Each has one of the statuses and one of the codes, where any are given."""
    escaped = "".join(f"/{c}" if c in "/%_" else c for c in containing.lower())
    given = {"factory": factory, "name": after[0], "limit": limit, "pattern": f"%{escaped}%"}
    statement = _page(scope_of(factory), frozenset(statuses), frozenset(codes))
    known = _states(db, db.rows(statement, **given, **grants, id=after[1]))
    vacant = []
    for name, is_lapsed in db.rows(_VACANT_PAGE, **given):
        found = _of_link(is_lapsed)
        if (not statuses or status_of(found) in statuses) and (not codes or found[0] in codes):
            vacant.append(AccessState(name, found))
    return list(islice(merge(known, sorted(vacant, key=_position), key=_position), limit))


def count(db: Reader, factory: str, grants: Grants) -> Counter[tuple[FindingCode, ...]]:
    """How many reports have each combination of findings."""
    rows = db.rows(_counts(scope_of(factory)), factory=factory, **grants)
    counts = Counter({findings.codes_in(bits): number for bits, number in rows})
    for is_lapsed, number in db.rows(_VACANT_COUNTS, factory=factory):
        counts[_of_link(is_lapsed)] += number
    return counts


def _of_link(is_lapsed: bool) -> tuple[FindingCode, ...]:
    return ("link_lapsed",) if is_lapsed else ("not_installed",)


def _position(state: AccessState) -> Position:
    return state.name.lower(), state.repository_id or 0


def _states(db: Reader, rows: list[Row]) -> list[AccessState]:
    states = [*map(_state, rows)]
    if awaiting := {s.repository_id: s for s in states if AWAITING_A_READ.intersection(s.findings)}:
        for repository_id, due_at, lease in db.rows(_QUEUED, ids=as_list(awaiting)):
            awaiting[repository_id].read_due_at = 0 if lease or due_at <= db.now else due_at
    return states


def _state(row: Row) -> AccessState:
    name, id, default_branch, bits, *joined = row
    installation, protection = joined[:_INSTALLATION_COLUMNS], joined[_INSTALLATION_COLUMNS:]
    state = AccessState(name, findings.codes_in(bits), id, default_branch)
    if installation[0] is not None:
        state.installation = LAYOUTS[Installation].from_row(installation)
    if protection[0] is not None:
        state.protection = LAYOUTS[Protection].from_row(protection)
    return state


@cache
def _by_name(scope: Scope) -> Statement:
    return _STATES.where(repositories.IS_NAMED, scope.one_repository)


@lru_cache
def _page(
    scope: Scope, statuses: frozenset[AccessStatus], codes: frozenset[FindingCode]
) -> Statement:
    order = _repositories.c.name_key, _repositories.c.id
    statement: sa.Select[Any] = _STATES.where(
        scope.listed_repositories,
        sa.tuple_(*order) > sa.tuple_(param("name"), param("id")),
        _repositories.c.name_key.like(param("pattern"), escape="/"),
    )
    if statuses:
        statement = statement.where(sa.or_(*map(findings.has_status, statuses)))
    if codes:
        statement = statement.where(findings.has_any(codes))
    return statement.order_by(*order).limit(param("limit"))


@cache
def _counts(scope: Scope) -> Statement:
    statement = sa.select(findings.FOUND, sa.func.count()).select_from(_JOINED)
    return statement.where(scope.listed_repositories).group_by(sa.literal_column("1"))
