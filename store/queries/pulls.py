"""Pull requests and their head moves."""

from functools import cache

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import LAYOUTS, table
from store.db.sql import Statement, among, as_list, param, using_index
from store.errors import NotFound
from store.queries import repositories
from store.queries.move_history import history
from store.tables.installations import Repository
from store.tables.pulls import CLOSED_AND_DUE, BaseBranch, HeadMove, Pull
from store.tenants.scope import Scope, scope_of
from store.views.pulls import PullView, pull_view

_branches, _moves = table(BaseBranch), table(HeadMove)
_pulls, _repositories = table(Pull), table(Repository)

_is_open = _pulls.c.state == "open"
_in_repositories = among(_pulls.c.repository_id, param("ids"))
_OPEN = using_index(sa.select(_pulls), _pulls, "pulls_by_state").where(_in_repositories, _is_open)
_OPEN_PAGE = (
    using_index(sa.select(_pulls), _pulls, "pulls_by_state")
    .where(_pulls.c.repository_id == param("id"), _is_open, _pulls.c.number > param("after"))
    .order_by(_pulls.c.number)
    .limit(param("limit"))
)
_base_was_pushed = sa.exists().where(
    _branches.c.repository_id == _pulls.c.repository_id,
    _branches.c.name == _pulls.c.base_ref,
    _branches.c.revision > _pulls.c.base_revision,
)
_is_due = _pulls.c.check_due_at <= param("until")
_CLOSED = using_index(sa.select(_pulls), _pulls, "closed_pulls_due").where(
    _in_repositories, sa.text(CLOSED_AND_DUE)
)
_DUE = sa.union_all(_OPEN.where(_is_due | _base_was_pushed), _CLOSED.where(_is_due))
_NEXT_DUE = sa.union_all(
    *(each.with_only_columns(sa.func.min(_pulls.c.check_due_at)) for each in (_OPEN, _CLOSED))
)
_BRANCHES = sa.select(_branches).where(among(_branches.c.repository_id, param("ids")))
_chain = sa.select(_moves).where(_moves.c.id == param("last")).cte("chain", recursive=True)
_chain = _chain.union_all(sa.select(_moves).where(_moves.c.id == _chain.c.earlier_id))
_MOVES = sa.select(_chain).order_by(_chain.c.id)


def find(db: Reader, factory: str, name: str, number: int) -> tuple[Pull, str]:
    """The pull request, and its repository's name as GitHub spells it."""
    statement = _by_number(scope_of(factory))
    for spelling, *row in db.rows(statement, factory=factory, name=name.lower(), number=number):
        return LAYOUTS[Pull].from_row(row), spelling
    raise NotFound(f"no pull request {name}#{number} is known")


def open_page(db: Reader, factory: str, name: str, after: int, limit: int) -> list[PullView]:
    repository = repositories.find(db, factory, name)
    pulls = db.records(Pull, _OPEN_PAGE, id=repository.id, after=after, limit=limit)
    return [pull_view(pull, repository.name) for pull in pulls]


def head_moves(db: Reader, factory: str, name: str, number: int) -> list[HeadMove]:
    pull, _ = find(db, factory, name, number)
    return history(db.records(HeadMove, _MOVES, last=pull.last_move_id))


def still_open(db: Reader, repository_ids: list[int]) -> list[Pull]:
    return db.records(Pull, _OPEN, ids=as_list(repository_ids))


def due_for_check(db: Reader, repository_ids: list[int], until: float) -> list[Pull]:
    return db.records(Pull, _DUE, ids=as_list(repository_ids), until=until)


def next_check_due(db: Reader, repository_id: int) -> float | None:
    return min(filter(None, db.column(_NEXT_DUE, ids=as_list([repository_id]))), default=None)


def base_branches(db: Reader, repository_ids: list[int]) -> dict[tuple[int, str], BaseBranch]:
    branches = db.records(BaseBranch, _BRANCHES, ids=as_list(repository_ids))
    return {(branch.repository_id, branch.name): branch for branch in branches}


@cache
def _by_number(scope: Scope) -> Statement:
    return (
        sa.select(_repositories.c.name, _pulls)
        .join(_pulls, _pulls.c.repository_id == _repositories.c.id)
        .where(repositories.IS_NAMED, scope.one_repository)
        .where(_pulls.c.number == param("number"))
    )
