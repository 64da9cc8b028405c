"""A run is one request for a job. It ends when all the work that it asked for has been tried."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import among
from store.db.transaction import Transaction
from store.errors import NotFound
from store.queries import repositories
from store.queue.work import APP, Subject, enqueue, installation_of
from store.tables.installations import Installation, Repository
from store.tables.queue import Run, RunError, RunItem, SweepState, Work
from store.tenants import scope
from store.vocabulary import DEFAULT_FACTORY, JobName, Priority, WorkKind

ERRORS_KEPT = 20

# The work that a run's own work may go on to ask for, and that the run then waits for too.
FOLLOW_UPS: dict[WorkKind, tuple[WorkKind, ...]] = {
    "app": ("installation", "repositories"),
    "installation": ("repositories",),
    "repositories": ("repository",),
    "protection": ("bypass", "environments"),
    "pulls": ("conflicts",),
}

_items = table(RunItem)


def start(
    tx: Transaction,
    job: JobName,
    factory: str = DEFAULT_FACTORY,
    installation_id: int | None = None,
    repository: str | None = None,
) -> Run:
    named = repositories.find(tx, factory, repository) if repository else None
    if installation_id is not None:
        repositories.find_installation(tx, factory, installation_id)
        if named and named.installation_id != installation_id:
            raise NotFound(f"installation {installation_id} does not hold {named.name}")
    run = Run(
        id=str(uuid.uuid4()),
        serial=tx.next_serial(),
        job=job,
        factory=factory,
        installation_id=installation_id,
        repository=named.name if named else None,
        created_at=tx.now,
    )
    if job in ("protection", "pulls") and not named:
        for batch in repositories.covered(tx, factory, installation_id):
            _wait_for(tx, run, [(job, repository) for repository in batch])
            tx.forget(Repository, Work)
    else:
        _wait_for(tx, run, _work_for(tx, run, named))
    if _is_full_sweep(run):
        state = _job(tx, job)
        state.started_at = tx.now
        tx.put(state)
    _save(tx, run)
    return run


def start_if_due(tx: Transaction, job: JobName, interval: float) -> float:
    """Of all the replicas whose timers fire, one starts the sweep. Returns when the next is due."""
    due_at = (_job(tx, job).started_at or 0) + interval
    if tx.now < due_at:
        return due_at
    start(tx, job)
    return tx.now + interval


class Waiting:
    """The runs that wait for one batch of work."""

    def __init__(
        self, tx: Transaction, kind: WorkKind, subjects: list[int], start_serial: int
    ) -> None:
        self._tx = tx
        self._kind = kind
        self._items: defaultdict[int, list[RunItem]] = defaultdict(list)
        statement = sa.select(_items).where(
            _items.c.kind == kind,
            among(_items.c.subject, subjects),
            _items.c.serial <= start_serial,
        )
        for item in tx.records(RunItem, statement):
            self._items[item.subject].append(item)

    def begin(self, subject: int) -> None:
        for run in self._runs(subject):
            run.status, run.waiting_until = "running", None
            self._tx.put(run)

    def follow_up(self, subject: int, asked: Iterable[tuple[WorkKind, int]]) -> None:
        wanted = {key for key in asked if key[0] in FOLLOW_UPS.get(self._kind, ())}
        for run in self._runs(subject):
            for kind, other in wanted:
                # A tenant's run must not report on a repository that the tenant cannot see.
                is_foreign = kind == "repository" and not _sees_all(run)
                if not is_foreign and not self._tx.get(RunItem, (kind, other, run.id)):
                    serial = self._tx.next_serial()
                    self._tx.put(RunItem(kind=kind, subject=other, run_id=run.id, serial=serial))
                    run.total += 1
                    self._tx.put(run)

    def finish(self, subject_id: int, subject: Subject, error: str | None = None) -> None:
        for item in self._items.pop(subject_id, ()):
            self._tx.delete(item)
            run = self._tx.one(Run, item.run_id)
            if error is None:
                run.done += 1
            else:
                run.failed += 1
                name = subject.name if isinstance(subject, Repository) else None
                failure = RunError(installation_of(subject) or None, name, error)
                run.errors = [*run.errors, failure][:ERRORS_KEPT]
            _save(self._tx, run)

    def defer(self, subject: int, until: float, *, is_optional: bool) -> None:
        """Optional work goes on when quota allows, but no run waits for it."""
        for item in self._items.pop(subject, ()):
            run = self._tx.one(Run, item.run_id)
            if is_optional:
                self._tx.delete(item)
                run.total -= 1
            elif until > self._tx.now:
                run.waiting_until = until
            _save(self._tx, run)

    def _runs(self, subject: int) -> list[Run]:
        return [self._tx.one(Run, item.run_id) for item in self._items.get(subject, ())]


def _wait_for(tx: Transaction, run: Run, wanted: Sequence[tuple[WorkKind, Subject]]) -> None:
    tx.preload(Work, ((kind, subject.id if subject else APP) for kind, subject in wanted))
    tx.enqueued = []
    for kind, subject in wanted:
        enqueue(tx, kind, subject, Priority.REQUESTED if run.repository else Priority.SWEEP)
    for kind, subject_id in tx.enqueued:
        tx.append(RunItem(kind=kind, subject=subject_id, run_id=run.id, serial=run.serial))
    run.total += len(tx.enqueued)


def _work_for(
    tx: Transaction, run: Run, named: Repository | None
) -> Sequence[tuple[WorkKind, Subject]]:
    if run.job == "deliveries":
        return [("deliveries", None)]
    if run.job != "installations":
        return [(run.job, named)]
    if named:
        holder = tx.get(Installation, named.installation_id or 0)
        if holder is None:
            return [("repository", named)]
        return [("repository", named), ("installation", holder)]
    if run.installation_id:
        return [("installation", tx.one(Installation, run.installation_id))]
    if _sees_all(run):
        return [("app", None)]
    return [("installation", each) for each in repositories.installations(tx, run.factory)]


def _save(tx: Transaction, run: Run) -> None:
    tx.put(run)
    if run.done + run.failed < run.total:
        return
    run.status = "failed" if run.failed else "succeeded"
    run.finished_at, run.waiting_until = tx.now, None
    if _is_full_sweep(run):
        state = _job(tx, run.job)
        state.finished_at = tx.now
        state.last_error = run.errors[0].message if run.errors else None
        state.succeeded_at = state.succeeded_at if run.failed else tx.now
        tx.put(state)


def _sees_all(run: Run) -> bool:
    return scope.sees_all(run.factory)


def _is_full_sweep(run: Run) -> bool:
    return _sees_all(run) and run.installation_id is None and run.repository is None


def _job(tx: Transaction, name: JobName) -> SweepState:
    return tx.get(SweepState, name) or SweepState(name=name)
