"""The jobs: one function for each kind of work that `store.queue.kinds` declares."""

import pkgutil
from collections.abc import Awaitable, Callable

from reconcile.context import JobContext
from store.queue.kinds import KINDS


def load_jobs() -> dict[str, Callable[[JobContext], Awaitable[None]]]:
    """By kind of work. One that is declared and missing stops the worker from starting."""
    return {name: pkgutil.resolve_name(f"{__name__}.{kind.job}") for name, kind in KINDS.items()}
