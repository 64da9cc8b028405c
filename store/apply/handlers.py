"""Which function applies each kind of fact."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sqlmodel import SQLModel

from store.db.transaction import Transaction
from store.facts import Fact

type Apply[F] = Callable[[Transaction, F], None]
# Each a table and a primary key.
type Rows = Iterable[tuple[type[SQLModel], Any]]


class Handler(NamedTuple):
    apply: Apply[Any]
    preload: Callable[[Any], Rows]


HANDLERS: dict[type[Fact], Handler] = {}


def handles[F: Fact](
    kind: type[F], preload: Callable[[F], Rows] = lambda fact: ()
) -> Callable[[Apply[F]], Apply[F]]:
    """`preload` names the rows that a common fact needs, so that a batch fetches them together."""

    def register(apply: Apply[F]) -> Apply[F]:
        HANDLERS[kind] = Handler(apply, preload)
        return apply

    return register
