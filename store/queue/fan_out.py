"""Doing something for every repository, one page to a transaction.

The first page is done at once, so for most installations nothing is left for later.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

import msgspec
import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Statement, param
from store.db.transaction import Cause, Transaction
from store.queue.kinds import WorkKind
from store.queue.work import enqueue_each
from store.tables.installations import Repository
from store.tables.queue import APP, FanOut
from store.tenants.scope import Scope, scope_of
from store.vocabulary import DEFAULT_FACTORY

PAGE_SIZE = 200

# A step's name, an installation and an argument.
type Key = tuple[str, int, str]

_fan_outs, _repositories = table(FanOut), table(Repository)
_UNFINISHED = sa.select(*_fan_outs.primary_key)


class Page(NamedTuple):
    # In order of id. Removed ones are left out.
    repositories: list[Repository]
    installation_id: int
    argument: str
    is_last: bool


class FanOutStep(NamedTuple):
    name: str
    run: Callable[[Transaction, Page], None]


_STEPS: dict[str, FanOutStep] = {}


def step(name: str) -> Callable[[Callable[[Transaction, Page], None]], FanOutStep]:
    """Declare what a fan-out does with each page. The name is stored, so it must not change."""

    def declare(run: Callable[[Transaction, Page], None]) -> FanOutStep:
        _STEPS[name] = FanOutStep(name, run)
        return _STEPS[name]

    return declare


def fan_out(
    tx: Transaction,
    what: FanOutStep,
    installation_id: int = APP,
    argument: str = "",
    *,
    factory: str = DEFAULT_FACTORY,
    priority: int | None = None,
) -> None:
    """Do `what` for the repositories of one installation, or of all, that `factory` sees."""
    cause = tx.cause if priority is None else msgspec.structs.replace(tx.cause, priority=priority)
    encoded = msgspec.json.encode(cause).decode()
    key = what.name, installation_id, argument
    if under_way := tx.get(FanOut, key):
        # Starting over at each request might never reach the last page.
        under_way.again, under_way.cause = True, encoded
        tx.put(under_way)
    else:
        tx.put(
            FanOut(
                step=what.name,
                installation_id=installation_id,
                argument=argument,
                factory=factory,
                cause=encoded,
            )
        )
        advance(tx, key)


def enqueue_all(tx: Transaction, kind: WorkKind, installation_id: int, priority: int) -> None:
    fan_out(tx, _enqueue_page, installation_id, kind, priority=priority)


@step("enqueue")
def _enqueue_page(tx: Transaction, page: Page) -> None:
    enqueue_each(tx, cast(WorkKind, page.argument), page.repositories, tx.cause.priority)


def unfinished(db: Reader) -> list[Key]:
    return [(name, installation, argument) for name, installation, argument in db.rows(_UNFINISHED)]


def advance(tx: Transaction, key: Key) -> None:
    """Do the next page, unless another process has just done the last."""
    if (state := tx.get(FanOut, key)) is None:
        return
    statement = _page(scope_of(state.factory), state.installation_id != APP)
    given = {"factory": state.factory, "installation": state.installation_id}
    found = tx.records(Repository, statement, **given, after=state.after)
    is_last = len(found) < PAGE_SIZE
    if is_last and not state.again:
        tx.delete(state)
    else:
        state.after, state.again = (0, False) if is_last else (found[-1].id, state.again)
        tx.put(state)
    outer, tx.cause = tx.cause, msgspec.json.decode(state.cause, type=Cause)
    _STEPS[state.step].run(tx, Page(found, state.installation_id, state.argument, is_last))
    tx.cause = outer


@cache
def _page(scope: Scope, of_one_installation: bool) -> Statement:
    statement = sa.select(_repositories).where(
        scope.repositories, sa.not_(_repositories.c.removed), _repositories.c.id > param("after")
    )
    if of_one_installation:
        statement = statement.where(_repositories.c.installation_id == param("installation"))
    return statement.order_by(_repositories.c.id).limit(PAGE_SIZE)
