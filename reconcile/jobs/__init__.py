"""For each kind of work, the job that does it and how many subjects it takes at once."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from reconcile.context import JobContext
from reconcile.jobs import deliveries, installations, pulls, repositories
from reconcile.jobs.protection import details, sweep
from store.vocabulary import WorkKind


class Job(NamedTuple):
    run: Callable[[JobContext], Awaitable[None]]
    batch: int


JOBS: dict[WorkKind, Job] = {
    "app": Job(installations.list_all, 1),
    "installation": Job(installations.confirm, 1),
    "repositories": Job(repositories.list_all, 1),
    "repository": Job(repositories.confirm, 20),
    "protection": Job(sweep.sweep, sweep.REPOSITORIES_IN_A_QUERY),
    "bypass": Job(details.read_bypass, 50),
    "environments": Job(details.read_environments, 50),
    "pulls": Job(pulls.sweep, pulls.REPOSITORIES_IN_A_QUERY),
    "conflicts": Job(pulls.check, 50),
    "deliveries": Job(deliveries.catch_up, 1),
}
