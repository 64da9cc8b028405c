"""Reconcile runs as gateways see them."""

from datetime import datetime

from store.tables.queue import Run, RunError
from store.views import View, moment
from store.vocabulary import JobName, RunStatus


class RunCounts(View):
    total: int
    done: int
    failed: int


class RunView(View):
    id: str
    job: JobName
    status: RunStatus
    installation_id: int | None
    repository: str | None
    counts: RunCounts
    errors: list[RunError]
    created_at: datetime
    waiting_until: datetime | None
    finished_at: datetime | None


def run_view(run: Run) -> RunView:
    return RunView(
        id=run.id,
        job=run.job,
        status=run.status,
        installation_id=run.installation_id,
        repository=run.repository,
        counts=RunCounts(run.total, run.done, run.failed),
        errors=run.errors,
        created_at=moment(run.created_at),
        waiting_until=moment(run.waiting_until),
        finished_at=moment(run.finished_at),
    )
