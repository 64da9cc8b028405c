"""Conflict triggers."""

from functools import cache
from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import LAYOUTS, Row, table
from store.db.sql import Statement, param, using_index
from store.errors import NotFound
from store.queries import claims, factories, repositories
from store.tables import ONLY_ROW
from store.tables.feed import Ledger
from store.tables.installations import Installation, Repository
from store.tables.pulls import Branch, Claim, Pull, Trigger
from store.tenants.scope import EVERYTHING, Scope, scope_of
from store.views.pulls import TriggerView, trigger_view
from store.vocabulary import TriggerFilter

_claims, _repositories, _triggers = table(Claim), table(Repository), table(Trigger)
_in_repository = _repositories.c.id == _triggers.c.repository_id
_is_live = _triggers.c.ended_at.is_(None)
_SHOWN = (
    sa.select(_repositories.c.name, _triggers, _claims)
    .join_from(_triggers, _repositories, _in_repository)
    .outerjoin(_claims, claims.IS_ON_TRIGGER)
)
_CLAIM_COLUMNS = len(_claims.columns)


class Situation(Struct):
    """All that `verify` and a claim weigh about one trigger, as one factory sees it at `now`."""

    factory: str
    now: float
    trigger: Trigger
    claim: Claim | None
    pull: Pull
    branches: dict[tuple[int, str], Branch]
    repository: Repository
    installation: Installation
    resolve_conflicts: bool
    start_serial: int

    def rival_claim(self, holder: str) -> Claim | None:
        claim = self.claim
        if claim is None or (claim.factory, claim.holder) == (self.factory, holder):
            return None
        return claim if claim.is_held(self.now) else None

    def view(self) -> TriggerView:
        name = self.repository.name
        return trigger_view(self.trigger, name, self.claim, factory=self.factory, now=self.now)


class _Filters(NamedTuple):
    state: TriggerFilter
    by_name: bool
    by_number: bool
    by_author: bool
    claimed: bool | None
    newest_first: bool


def find(db: Reader, factory: str, trigger_id: str) -> TriggerView:
    statement = _by_id(scope_of(factory))
    for row in db.rows(statement, factory=factory, id=trigger_id.lower()):
        return _with_serial(row, factory, db.now)[1]
    raise NotFound(f"no conflict trigger has the id {trigger_id}")


def page(
    db: Reader,
    factory: str,
    state: TriggerFilter,
    repository: str | None = None,
    number: int | None = None,
    after: int = 0,
    limit: int = 2**31 - 1,
    *,
    author: str | None = None,
    claimed: bool | None = None,
    newest_first: bool = False,
) -> list[tuple[int, TriggerView]]:
    """Each with its place in the order, from which `after` goes on. 0 is the start."""
    filters = _Filters(state, bool(repository), bool(number), bool(author), claimed, newest_first)
    rows = db.rows(
        _page(scope_of(factory), filters),
        factory=factory,
        name=repository and repository.lower(),
        number=number,
        author=author and author.lower(),
        now=db.now,
        after=after or (2**63 - 1 if newest_first else 0),
        limit=limit,
    )
    return [_with_serial(row, factory, db.now) for row in rows]


def count_live(db: Reader, factory: str) -> int:
    statement = (
        sa.select(sa.func.count())
        .join_from(_triggers, _repositories, _in_repository)
        .where(_is_live, scope_of(factory).repositories)
    )
    return int(db.column(statement, factory=factory)[0])


def situation(db: Reader, factory: str, trigger_id: str) -> Situation:
    with db.snapshot():
        return situation_in(db, factory, trigger_id)


def situation_in(db: Reader, factory: str, trigger_id: str) -> Situation:
    """For a caller that is in a transaction already."""
    trigger = db.one(Trigger, find(db, factory, trigger_id).id)
    keys = [(trigger.repository_id, name) for name in (trigger.head_ref, trigger.base_ref)]
    return Situation(
        factory=factory,
        now=db.now,
        trigger=trigger,
        claim=claims.claim_on(db, trigger),
        pull=db.one(Pull, (trigger.repository_id, trigger.number)),
        branches={key: branch for key in keys if (branch := db.get(Branch, key))},
        repository=db.one(Repository, trigger.repository_id),
        installation=db.one(Installation, trigger.installation_id),
        resolve_conflicts=factories.find(db, factory).resolve_conflicts,
        start_serial=db.one(Ledger, ONLY_ROW).serial,
    )


def _with_serial(row: Row, factory: str, now: float) -> tuple[int, TriggerView]:
    trigger = LAYOUTS[Trigger].from_row(row[1:-_CLAIM_COLUMNS])
    claim = LAYOUTS[Claim].from_row(row[-_CLAIM_COLUMNS:]) if row[-_CLAIM_COLUMNS] else None
    return trigger.serial, trigger_view(trigger, row[0], claim, factory=factory, now=now)


@cache
def _by_id(scope: Scope) -> Statement:
    is_own = scope.one_repository & scope.since_transfer(_triggers.c.serial)
    return _SHOWN.where(_triggers.c.id == param("id"), is_own)


@cache
def _page(scope: Scope, filters: _Filters) -> Statement:
    serial = _triggers.c.serial
    follows = serial < param("after") if filters.newest_first else serial > param("after")
    order = serial.desc() if filters.newest_first else serial.asc()
    serials = sa.select(serial).where(follows)
    if filters.by_name or scope is not EVERYTHING:
        named = repositories.IS_NAMED & scope.one_repository
        ids = sa.select(_repositories.c.id).where(named if filters.by_name else scope.repositories)
        serials = serials.where(_triggers.c.repository_id.in_(ids.correlate(None)))
        serials = using_index(serials, _triggers, "triggers_by_repository")
    if filters.state != "all":
        serials = serials.where(_is_live if filters.state == "live" else ~_is_live)
    # A transfer ends every trigger, so only ended ones can be a former owner's.
    if filters.state != "live" and scope is not EVERYTHING:
        serials = serials.join(_repositories, _in_repository).where(scope.since_transfer(serial))
    if filters.by_number:
        serials = serials.where(_triggers.c.number == param("number"))
    if filters.by_author:
        serials = serials.where(sa.func.lower(_triggers.c.author) == param("author"))
    if filters.claimed is not None:
        is_claimed = sa.exists().where(claims.IS_ON_TRIGGER, claims.IS_HELD).correlate(_triggers)
        serials = serials.where(is_claimed if filters.claimed else ~is_claimed)
    first = serials.order_by(order).limit(param("limit")).correlate(None)
    return _SHOWN.where(serial.in_(first)).order_by(order)
