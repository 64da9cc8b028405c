"""Conflict triggers."""

from functools import cache

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import LAYOUTS, Row, table
from store.db.sql import Statement, param, using_index
from store.errors import NotFound
from store.queries import factories, repositories
from store.queries.quotas import quotas_of
from store.tables import ONLY_ROW
from store.tables.feed import Ledger
from store.tables.installations import Installation, Repository
from store.tables.pulls import BaseBranch, Pull, Trigger
from store.tables.quotas import Quota
from store.tenants.scope import EVERYTHING, Scope, scope_of
from store.views.pulls import TriggerView, trigger_view
from store.vocabulary import TriggerFilter

_repositories, _triggers = table(Repository), table(Trigger)
_WITH_NAMES = sa.select(_repositories.c.name, _triggers).join_from(
    _triggers, _repositories, _repositories.c.id == _triggers.c.repository_id
)


class Situation(Struct):
    """All that `verify` weighs about one trigger, as of one moment."""

    trigger: Trigger
    pull: Pull
    base: BaseBranch
    repository: Repository
    installation: Installation
    quotas: list[Quota]
    resolve_conflicts: bool
    start_serial: int


def find(db: Reader, factory: str, trigger_id: str) -> TriggerView:
    statement = _by_id(scope_of(factory))
    for row in db.rows(statement, factory=factory, id=trigger_id.lower()):
        return _with_serial(row)[1]
    raise NotFound(f"no conflict trigger has the id {trigger_id}")


def page(
    db: Reader,
    factory: str,
    state: TriggerFilter,
    repository: str | None = None,
    number: int | None = None,
    after: int = 0,
    limit: int = 2**31 - 1,
) -> list[tuple[int, TriggerView]]:
    """Oldest first, each with its place in that order."""
    statement = _page(scope_of(factory), state, repository is not None, number is not None)
    given = {"name": repository and repository.lower(), "number": number}
    rows = db.rows(statement, factory=factory, after=after, limit=limit, **given)
    return [_with_serial(row) for row in rows]


def situation(db: Reader, factory: str, trigger_id: str) -> Situation:
    with db.snapshot():
        trigger = db.one(Trigger, find(db, factory, trigger_id).id)
        pull = db.one(Pull, (trigger.repository_id, trigger.number))
        return Situation(
            trigger=trigger,
            pull=pull,
            base=db.one(BaseBranch, (pull.repository_id, pull.base_ref)),
            repository=db.one(Repository, trigger.repository_id),
            installation=db.one(Installation, trigger.installation_id),
            quotas=quotas_of(db, trigger.installation_id),
            resolve_conflicts=factories.find(db, factory).resolve_conflicts,
            start_serial=db.one(Ledger, ONLY_ROW).serial,
        )


def _with_serial(row: Row) -> tuple[int, TriggerView]:
    trigger = LAYOUTS[Trigger].from_row(row[1:])
    return trigger.serial, trigger_view(trigger, row[0])


@cache
def _by_id(scope: Scope) -> Statement:
    return _WITH_NAMES.where(_triggers.c.id == param("id"), scope.one_repository)


@cache
def _page(scope: Scope, state: TriggerFilter, by_name: bool, by_number: bool) -> Statement:
    serials = sa.select(_triggers.c.serial).where(_triggers.c.serial > param("after"))
    if by_name or scope is not EVERYTHING:
        wanted = repositories.IS_NAMED & scope.one_repository if by_name else scope.repositories
        ids = sa.select(_repositories.c.id).where(wanted).correlate(None)
        serials = serials.where(_triggers.c.repository_id.in_(ids))
        serials = using_index(serials, _triggers, "triggers_by_repository")
    if by_number:
        serials = serials.where(_triggers.c.number == param("number"))
    if state != "all":
        is_live = _triggers.c.ended_at.is_(None)
        serials = serials.where(is_live if state == "live" else ~is_live)
    first = serials.order_by(_triggers.c.serial).limit(param("limit")).correlate(None)
    return _WITH_NAMES.where(_triggers.c.serial.in_(first)).order_by(_triggers.c.serial)
