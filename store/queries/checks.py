"""Which pull requests to ask GitHub about next.

A base push concerns every pull request on that base, and 20,000 of them cost 400 points of the
hour's 5,000. So only a repository's most recently active ones, and those with a trigger, are
checked at once. The idle rest take turns, longest unchecked first.
"""

import sqlalchemy as sa
from msgspec import Struct

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among, as_list, param, using_index
from store.tables.pulls import CLOSED_AND_DUE, Branch, Pull

ACTIVE_PULLS = 500
IDLE_PULLS_A_TURN, TURN_SECONDS = 500, 60
# Past this, a crowded repository ends its pass, so that the next push need not wait long.
MOST_IN_A_PASS = 1000

_branches, _pulls = table(Branch), table(Pull)

BASE_WAS_PUSHED = sa.exists().where(
    _branches.c.repository_id == _pulls.c.repository_id,
    _branches.c.name == _pulls.c.base_ref,
    _branches.c.revision > _pulls.c.base_revision,
)
# A check that was scheduled in the future was dated by a clock that ran ahead.
_is_due = (_pulls.c.check_due_at <= param("until")) | (
    _pulls.c.check_due_at.is_not(None) & (_pulls.c.check_scheduled_at > param("until"))
)
_in_repositories = among(_pulls.c.repository_id, param("ids"))
OPEN = using_index(sa.select(_pulls), _pulls, "pulls_by_state").where(
    _in_repositories, _pulls.c.state == "open"
)
_CLOSED = using_index(sa.select(_pulls), _pulls, "closed_pulls_due").where(
    _in_repositories, sa.text(CLOSED_AND_DUE)
)
_OPEN_DUE, _CLOSED_DUE = OPEN.where(_is_due | BASE_WAS_PUSHED), _CLOSED.where(_is_due)
_NEXT_DUE = sa.union_all(
    *(
        each.with_only_columns(sa.func.min(_pulls.c.check_due_at))
        for each in (OPEN.where(~BASE_WAS_PUSHED), _CLOSED)
    )
)

_CROWDED = (
    OPEN.with_only_columns(_pulls.c.repository_id)
    .group_by(_pulls.c.repository_id)
    .having(sa.func.count() > ACTIVE_PULLS)
)
_activity = _pulls.c.updated_at, _pulls.c.number
_most_active_first = [column.desc() for column in _activity]
_LEAST_ACTIVE = (
    OPEN.with_only_columns(*_activity).order_by(*_most_active_first).offset(ACTIVE_PULLS - 1)
).limit(1)
_is_idle = sa.and_(
    _pulls.c.trigger_id.is_(None),
    sa.not_(_pulls.c.was_outrun),
    sa.tuple_(*_activity) < sa.tuple_(param("updated_at"), param("number")),
)
_AT_ONCE = (
    _OPEN_DUE.where(~(_is_idle & BASE_WAS_PUSHED))
    .order_by(_pulls.c.trigger_id.is_(None), *_most_active_first)
    .limit(MOST_IN_A_PASS)
)
_HAD_THEIR_TURN = OPEN.with_only_columns(sa.func.count()).where(
    _is_idle, _pulls.c.checked_at.between(param("since"), param("until"))
)
_IN_TURN = (
    OPEN.where(_is_idle, BASE_WAS_PUSHED)
    .order_by(sa.func.coalesce(_pulls.c.checked_at, 0), *_most_active_first)
    .limit(param("limit"))
)


class Checks(Struct):
    at_once: list[Pull]
    in_turn: list[Pull]
    # The repositories in which more are waiting.
    backlogged: set[int]


def next_pass(db: Reader, repository_ids: list[int], until: float) -> Checks:
    crowded = db.column(_CROWDED, ids=as_list(repository_ids))
    others = as_list(each for each in repository_ids if each not in crowded)
    checks = Checks(db.records(Pull, _OPEN_DUE, ids=others, until=until), [], set())
    checks.at_once += db.records(Pull, _CLOSED_DUE, ids=as_list(repository_ids), until=until)
    for repository_id in crowded:
        ids = as_list([repository_id])
        # None is found if some were closed just now.
        [(updated_at, number)] = db.rows(_LEAST_ACTIVE, ids=ids) or [(0, 0)]
        given = {"ids": ids, "updated_at": updated_at, "number": number, "until": until}
        at_once = db.records(Pull, _AT_ONCE, **given)
        [checked] = db.column(_HAD_THEIR_TURN, **given, since=db.now - TURN_SECONDS)
        room = max(0, IDLE_PULLS_A_TURN - checked)
        waiting = db.records(Pull, _IN_TURN, **given, limit=room + 1)
        checks.at_once += at_once
        checks.in_turn += waiting[:room]
        if len(waiting) > room or len(at_once) == MOST_IN_A_PASS:
            checks.backlogged.add(repository_id)
    return checks


def next_check_due(db: Reader, repository_id: int) -> float | None:
    """Leaves out those whose base was pushed: the push has asked for their pass."""
    return min(filter(None, db.column(_NEXT_DUE, ids=as_list([repository_id]))), default=None)
