"""The jobs: one function for each kind of work that `store.queue.kinds` declares."""

import pkgutil
from collections.abc import Awaitable, Callable

from reconcile.context import JobContext
from store.queue.kinds import KINDS

JobFunction = Callable[[JobContext], Awaitable[None]]


def job_for(kind: str) -> JobFunction:
    function: JobFunction = pkgutil.resolve_name(f"{__name__}.{KINDS[kind].job}")
    return function
