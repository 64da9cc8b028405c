"""What access reports are made from, and how they are filtered and counted."""

from collections import Counter
from collections.abc import Collection
from functools import cache, lru_cache
from heapq import merge
from itertools import islice
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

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
_STATES = sa.select(_repositories, _installations, _protections, findings.CANDIDATES).select_from(
    _JOINED
)
_BY_ID = _STATES.where(_repositories.c.id == param("id"))
_INSTALLATION_AT = len(_repositories.columns)
_PROTECTION_AT = _INSTALLATION_AT + len(_installations.columns)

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
NO_LIMIT = 2**31 - 1


class AccessState(Struct):
    name: str
    findings: tuple[FindingCode, ...] = ("not_installed",)
    # None for a link to a repository that no installation has shown yet, or that has left.
    repository: Repository | None = None
    installation: Installation | None = None
    protection: Protection | None = None
    # When a queued read of its protection is due, 0 for now. Looked up only if a finding awaits it.
    read_due_at: float | None = None

    @property
    def is_held(self) -> bool:
        return self.installation is not None and "not_installed" not in self.findings


class Filter(Struct, frozen=True):
    """A report must have one of the statuses and one of the findings. Empty means any."""

    statuses: Collection[AccessStatus] = ()
    findings: Collection[FindingCode] = ()
    containing: str = ""
    # Needed to filter by status or finding.
    grants: Grants | None = None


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
    wanted: Filter = Filter(),  # noqa: B008 - it is frozen
    after: Position = START,
    limit: int = NO_LIMIT,
) -> list[AccessState]:
    """In order of name."""
    escaped = "".join(f"/{c}" if c in "/%_" else c for c in wanted.containing.lower())
    given = {"factory": factory, "name": after[0], "limit": limit, "pattern": f"%{escaped}%"}
    statement = _page(scope_of(factory), frozenset(wanted.statuses), frozenset(wanted.findings))
    grants = wanted.grants.parameters() if wanted.grants else {}
    known = _states(db, db.rows(statement, **given, **grants, id=after[1]))
    vacant = [
        AccessState(name, _of_link(lapsed)) for name, lapsed in db.rows(_VACANT_PAGE, **given)
    ]
    matching = sorted((each for each in vacant if _matches(each.findings, wanted)), key=_position)
    return list(islice(merge(known, matching, key=_position), limit))


def count(db: Reader, factory: str, grants: Grants) -> Counter[tuple[FindingCode, ...]]:
    """How many reports have each combination of findings."""
    rows = db.rows(_counts(scope_of(factory)), factory=factory, **grants.parameters())
    counts = Counter({findings.codes_in(bits): number for bits, number in rows})
    for is_lapsed, number in db.rows(_VACANT_COUNTS, factory=factory):
        counts[_of_link(is_lapsed)] += number
    return counts


def _of_link(is_lapsed: bool) -> tuple[FindingCode, ...]:
    return ("link_lapsed",) if is_lapsed else ("not_installed",)


def _matches(codes: tuple[FindingCode, ...], wanted: Filter) -> bool:
    has_status = not wanted.statuses or status_of(codes) in wanted.statuses
    return has_status and (not wanted.findings or any(code in wanted.findings for code in codes))


def _position(state: AccessState) -> Position:
    return state.name.lower(), state.repository.id if state.repository else 0


def _states(db: Reader, rows: list[Row]) -> list[AccessState]:
    states = [*map(_state, rows)]
    awaiting = {
        state.repository.id: state
        for state in states
        if state.repository and not AWAITING_A_READ.isdisjoint(state.findings)
    }
    if awaiting:
        for repository_id, due_at, lease in db.rows(_QUEUED, ids=as_list(awaiting)):
            awaiting[repository_id].read_due_at = 0 if lease or due_at <= db.now else due_at
    return states


def _state(row: Row) -> AccessState:
    repository = LAYOUTS[Repository].from_row(row[:_INSTALLATION_AT])
    state = AccessState(repository.name, findings.codes_in(row[-1]), repository)
    if row[_INSTALLATION_AT] is not None:
        state.installation = LAYOUTS[Installation].from_row(row[_INSTALLATION_AT:_PROTECTION_AT])
    if row[_PROTECTION_AT] is not None:
        state.protection = LAYOUTS[Protection].from_row(row[_PROTECTION_AT:-1])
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
