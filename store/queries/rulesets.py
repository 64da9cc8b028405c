"""Rulesets, and the repositories that they reach."""

from typing import Any

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import LAYOUTS, table
from store.db.sql import among, param
from store.errors import NotFound
from store.queries import repositories
from store.tables.installations import Repository
from store.tables.protection import Ruleset, RulesetUse
from store.tenants.scope import scope_of
from store.views.protection import RulesetView, ruleset_view

_repositories, _rulesets, _uses = table(Repository), table(Ruleset), table(RulesetUse)

_reached = sa.select(_uses.c.repository_id).join_from(
    _uses, _repositories, _repositories.c.id == _uses.c.repository_id
)
_ANY_USE = _reached.where(
    _uses.c.ruleset_id == param("ruleset"),
    _repositories.c.owner_id == param("account"),
    sa.not_(_repositories.c.archived),
).limit(1)

# A ruleset's id and its account's.
Position = tuple[int, int]
START: Position = (0, 0)


def uses(db: Reader, repository_ids: list[int]) -> list[RulesetUse]:
    statement = sa.select(_uses).where(among(_uses.c.repository_id, repository_ids))
    return db.records(RulesetUse, statement)


def is_in_use(db: Reader, ruleset: Ruleset) -> bool:
    return bool(db.rows(_ANY_USE, ruleset=ruleset.id, account=ruleset.account_id))


def of_account(db: Reader, account_id: int, ids: list[int]) -> dict[int, Ruleset]:
    wanted = _rulesets.c.account_id == account_id, among(_rulesets.c.id, ids)
    return {each.id: each for each in db.records(Ruleset, sa.select(_rulesets).where(*wanted))}


def page(
    db: Reader, factory: str, after: Position, limit: int, repository: str | None = None
) -> list[RulesetView]:
    """Those that exist, by id. With a repository's name, those that reach it."""
    order = _rulesets.c.id, _rulesets.c.account_id
    wanted = [_rulesets.c.state == "present", sa.tuple_(*order) > sa.tuple_(*after)]
    if repository:
        named = repositories.find(db, factory, repository)
        reaching = sa.select(_uses.c.ruleset_id).where(_uses.c.repository_id == named.id)
        wanted += [_rulesets.c.id.in_(reaching), _rulesets.c.account_id == named.owner_id]
    return _views(db, factory, sa.select(_rulesets).where(*wanted).order_by(*order).limit(limit))


def find(db: Reader, factory: str, id: int) -> RulesetView:
    """Also one that has been withdrawn or deleted."""
    best_first = _rulesets.c.state != "present", _rulesets.c.revision.desc()
    statement = sa.select(_rulesets).where(_rulesets.c.id == id).order_by(*best_first).limit(1)
    for view in _views(db, factory, statement):
        return view
    raise NotFound(f"no ruleset with the id {id} is known")


def _views(db: Reader, factory: str, statement: sa.Select[Any]) -> list[RulesetView]:
    scope = scope_of(factory)
    has_account = scope.account(_rulesets.c.account_id)
    is_ours = _repositories.c.owner_id == _rulesets.c.account_id, scope.one_repository
    reaches_ours = _reached.where(_uses.c.ruleset_id == _rulesets.c.id, *is_ours).exists()
    is_of_ours = sa.exists().where(_repositories.c.id == _rulesets.c.repository_id, *is_ours)
    visible = statement.add_columns(has_account).where(has_account | is_of_ours | reaches_ours)
    views = []
    for *row, is_whole_account in db.rows(visible, factory=factory):
        ruleset = LAYOUTS[Ruleset].from_row(row)
        if ruleset.repository_id is None and not is_whole_account:
            ruleset.settings = ruleset.settings.without_names()
        views.append(ruleset_view(ruleset))
    return views
