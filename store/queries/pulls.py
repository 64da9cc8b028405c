"""Pull requests and their head moves."""

from functools import cache

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import LAYOUTS, Row, table
from store.db.sql import Statement, among, as_list, param, using_index
from store.errors import NotFound
from store.queries import repositories
from store.queries.checks import BASE_WAS_PUSHED, OPEN, next_pass
from store.queries.move_history import history
from store.tables.installations import Repository
from store.tables.pulls import Branch, HeadMove, Pull, Trigger
from store.tenants.scope import Scope, scope_of, sees_all
from store.views.pulls import PullView, pull_view

_branches, _moves = table(Branch), table(HeadMove)
_pulls, _repositories, _triggers = table(Pull), table(Repository), table(Trigger)

_open = using_index(sa.select(_pulls), _pulls, "pulls_by_state").where(_pulls.c.state == "open")
_NAMED = sa.select(_repositories.c.name, _pulls, BASE_WAS_PUSHED).join(
    _pulls, _pulls.c.repository_id == _repositories.c.id
)
_TRIGGERED_ON_HEAD = (
    sa.select(_triggers.c.number)
    .where(_triggers.c.repository_id == param("id"), _triggers.c.ended_at.is_(None))
    .where(_triggers.c.head_ref == param("branch"), sa.not_(_triggers.c.from_fork))
)
_BRANCHES = sa.select(_branches).where(among(_branches.c.repository_id, param("ids")))
_chain = sa.select(_moves).where(_moves.c.id == param("last")).cte("chain", recursive=True)
_chain = _chain.union_all(sa.select(_moves).where(_moves.c.id == _chain.c.earlier_id))
_MOVES = sa.select(_chain).order_by(_chain.c.id)


def find(db: Reader, factory: str, name: str, number: int) -> tuple[Pull, str]:
    """The pull request, and its repository's name as GitHub spells it."""
    spelling, *row, _ = _row(db, factory, name, number)
    return LAYOUTS[Pull].from_row(row), spelling


def view(db: Reader, factory: str, name: str, number: int) -> PullView:
    return _view(_row(db, factory, name, number))


def open_page(
    db: Reader, factory: str, name: str, after: int, limit: int, author: str | None = None
) -> list[PullView]:
    repository = repositories.find(db, factory, name)
    statement = _open_page(scope_of(factory), author is not None)
    given = {"id": repository.id, "after": after, "author": author and author.lower()}
    return [_view((repository.name, *row)) for row in db.rows(statement, limit=limit, **given)]


def count_open(db: Reader, factory: str, repository_id: int) -> int:
    own = _pulls.c.repository_id == repository_id, scope_of(factory).own_pulls
    return int(db.column(_open.with_only_columns(sa.func.count()).where(*own))[0])


def disputed(
    db: Reader, factory: str, name: str | None, limit: int | None = None
) -> list[PullView]:
    """In every repository that the factory sees, or in the one of this name."""
    scope, is_named = scope_of(factory), repositories.IS_NAMED if name else sa.true()
    statement = _NAMED.where(_pulls.c.disputed, scope.one_repository, scope.own_pulls, is_named)
    ordered = statement.order_by(_repositories.c.name_key, _pulls.c.number).limit(limit)
    return [_view(row) for row in db.rows(ordered, factory=factory, name=name and name.lower())]


def head_moves(db: Reader, factory: str, name: str, number: int) -> list[HeadMove]:
    pull, _ = find(db, factory, name, number)
    first = 0 if sees_all(factory) else db.one(Repository, pull.repository_id).owned_since
    moves = db.records(HeadMove, _MOVES, last=pull.last_move_id)
    return history([move for move in moves if move.id > first])


def still_open(db: Reader, repository_ids: list[int]) -> list[Pull]:
    return db.records(Pull, OPEN, ids=as_list(repository_ids))


def with_trigger_on_head(db: Reader, repository_id: int, branch: str) -> list[Pull]:
    numbers = db.column(_TRIGGERED_ON_HEAD, id=repository_id, branch=branch)
    return [db.one(Pull, (repository_id, number)) for number in numbers]


def due_for_check(db: Reader, repository_ids: list[int], until: float) -> list[Pull]:
    due = next_pass(db, repository_ids, until)
    return due.at_once + due.in_turn


def branches(db: Reader, repository_ids: list[int]) -> dict[tuple[int, str], Branch]:
    found = db.records(Branch, _BRANCHES, ids=as_list(repository_ids))
    return {(branch.repository_id, branch.name): branch for branch in found}


def _row(db: Reader, factory: str, name: str, number: int) -> Row:
    statement = _by_number(scope_of(factory))
    for row in db.rows(statement, factory=factory, name=name.lower(), number=number):
        return row
    raise NotFound(f"no pull request {name}#{number} is known")


def _view(row: Row) -> PullView:
    repository, *columns, base_was_pushed = row
    return pull_view(LAYOUTS[Pull].from_row(columns), repository, base_was_pushed=base_was_pushed)


@cache
def _open_page(scope: Scope, by_author: bool) -> Statement:
    statement = (
        _open.add_columns(BASE_WAS_PUSHED)
        .where(
            _pulls.c.repository_id == param("id"), _pulls.c.number > param("after"), scope.own_pulls
        )
        .order_by(_pulls.c.number)
        .limit(param("limit"))
    )
    is_by_author = sa.func.lower(_pulls.c.author) == param("author")
    return statement.where(is_by_author) if by_author else statement


@cache
def _by_number(scope: Scope) -> Statement:
    is_seen = scope.one_repository & scope.own_pulls
    return _NAMED.where(repositories.IS_NAMED, is_seen, _pulls.c.number == param("number"))
