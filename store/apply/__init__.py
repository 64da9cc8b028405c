"""The one path from facts to stored state, whether a webhook or a job found them."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from store.apply.handlers import HANDLERS
from store.db.transaction import Cause, Transaction
from store.facts import Fact

# Each module registers its own handlers.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
if _unhandled := [kind.__name__ for kind in Fact.__subclasses__() if kind not in HANDLERS]:
    raise TypeError(f"no function in store.apply is marked @handles for {', '.join(_unhandled)}")


def apply(tx: Transaction, cause: Cause, facts: Iterable[Fact]) -> None:
    tx.cause = cause
    for fact in facts:
        HANDLERS[type(fact)].apply(tx, fact)


def preload(tx: Transaction, facts: Iterable[Fact]) -> None:
    """Fetch the rows that the facts need in a few statements, not a few for each."""
    keys: defaultdict[type[Any], list[Any]] = defaultdict(list)
    for fact in facts:
        for kind, key in HANDLERS[type(fact)].preload(fact):
            keys[kind].append(key)
    for kind, wanted in keys.items():
        tx.preload(kind, wanted)
