"""A run is one request for a job. It ends when all the work that it asked for has been tried."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import among, as_list, param
from store.db.transaction import Transaction
from store.errors import NotFound
from store.queries import protection, repositories
from store.queue import troubles
from store.queue.fan_out import Page, fan_out, step
from store.queue.kinds import KINDS, WorkKind
from store.queue.work import APP, Subject, enqueue_each, installation_of
from store.tables.installations import Installation, Repository
from store.tables.queue import Run, RunError, RunItem, SweepState
from store.tenants import scope
from store.vocabulary import DEFAULT_FACTORY, JobName, Priority

ERRORS_KEPT = 20

# The work that a job begins with when it is for the whole App, or for each repository.
FIRST_WORK: dict[JobName, WorkKind] = {
    "installations": "app",
    "protection": "protection",
    "pulls": "pulls",
    "deliveries": "deliveries",
}

_items = table(RunItem)
_ITEMS = sa.select(_items).where(
    _items.c.kind == param("kind"),
    among(_items.c.subject, param("subjects")),
    _items.c.serial <= param("start_serial"),
)


def start(
    tx: Transaction,
    job: JobName,
    factory: str = DEFAULT_FACTORY,
    installation_id: int | None = None,
    repository: str | None = None,
    *,
    thorough: bool = False,
) -> Run:
    """`thorough` also rereads the evidence for warnings, which a sweep rereads only daily."""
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
    tx.put(run)
    kind = FIRST_WORK[job]
    if _is_full_sweep(run):
        state = sweep_state(tx, job)
        state.started_at, state.advanced_at, state.run_id = tx.now, tx.now, run.id
        tx.put(state)
    if job == "installations" and not _is_full_sweep(run):
        _reread_installations(tx, run, named)
    elif KINDS[kind].subject is not Repository:
        _enqueue_for(tx, run, kind, [None])
    elif named:
        _enqueue_for(tx, run, kind, [named])
    else:
        if _is_full_sweep(run) and not _are_installations_listed(tx):
            # The repositories are yet to be found. The run follows the work that finds them.
            _enqueue_for(tx, run, "app", [None])
        each_page = _enqueue_page_thoroughly if thorough else _enqueue_page
        fan_out(tx, each_page, installation_id or APP, run.id, factory=factory)
        return run
    _save(tx, run)
    return run


def sweep_state(tx: Transaction, name: JobName) -> SweepState:
    return tx.get(SweepState, name) or SweepState(name=name)


class Waiting:
    """The runs that wait for one batch of work."""

    def __init__(self, tx: Transaction, kind: str, subjects: list[int], start_serial: int) -> None:
        self._tx, self._kind = tx, kind
        self._items: defaultdict[int, list[RunItem]] = defaultdict(list)
        given = {"kind": kind, "subjects": as_list(subjects), "start_serial": start_serial}
        for item in tx.records(RunItem, _ITEMS, **given):
            self._items[item.subject].append(item)

    def begin(self, subject: int) -> None:
        for run in self._runs(subject):
            run.status = "running"
            if run.waiting_until and run.waiting_until <= self._tx.now:
                run.waiting_until = None
            self._tx.put(run)

    def follow_up(self, subject: int, enqueued: Iterable[tuple[str, int]]) -> None:
        led_to = {key for key in enqueued if key[0] in KINDS[self._kind].leads_to}
        for run in self._runs(subject):
            _wait_for(self._tx, run, [key for key in led_to if _is_part_of(run, key[0])])

    def finish(self, subject_id: int, subject: Subject, error: str | None = None) -> None:
        for item in self._items.pop(subject_id, ()):
            self._tx.delete(item)
            run = self._tx.one(Run, item.run_id)
            name = subject.name if isinstance(subject, Repository) else None
            # It may have left the factory since the run began.
            if error is None or (
                name and not repositories.is_visible(self._tx, run.factory, subject_id)
            ):
                run.done += 1
            else:
                run.failed += 1
                failure = RunError(installation_of(subject) or None, name, error)
                run.errors = [*run.errors, failure][:ERRORS_KEPT]
            _save(self._tx, run)

    def defer(self, subject: int, until: float) -> None:
        for run in self._runs(subject):
            if until > self._tx.now:
                run.waiting_until = until
            _save(self._tx, run)

    def _runs(self, subject: int) -> list[Run]:
        return [self._tx.one(Run, item.run_id) for item in self._items.get(subject, ())]


def _is_part_of(run: Run, kind: str) -> bool:
    # A tenant's run must not report on a repository that the tenant cannot see.
    is_foreign = kind == "repository" and not scope.sees_all(run.factory)
    return KINDS[kind].run in (run.job, "installations") and not is_foreign


def _reread_installations(tx: Transaction, run: Run, named: Repository | None) -> None:
    _enqueue_for(tx, run, "app_settings", [None])
    if named:
        _enqueue_for(tx, run, "repository", [named])
    if named or run.installation_id:
        one = tx.get(Installation, run.installation_id or installation_of(named))
        _enqueue_for(tx, run, "installation", [one] if one else [])
    else:
        _enqueue_for(tx, run, "installation", repositories.installations(tx, run.factory))


def _are_installations_listed(tx: Transaction) -> bool:
    """A sweep that failed for some installations has still listed the rest."""
    state = sweep_state(tx, "installations")
    return bool(state.succeeded_at or (state.finished_at and repositories.app(tx)))


@step("run")
def _enqueue_page(tx: Transaction, page: Page) -> None:
    run = tx.one(Run, page.argument)
    _enqueue_for(tx, run, FIRST_WORK[run.job], page.repositories)
    run.is_fanning_out = not page.is_last
    _save(tx, run)


@step("thorough run")
def _enqueue_page_thoroughly(tx: Transaction, page: Page) -> None:
    if tx.one(Run, page.argument).job == "protection":
        doubted = protection.with_daily_findings(tx, [each.id for each in page.repositories])
        chosen = [each for each in page.repositories if each.id in doubted]
        enqueue_each(tx, "protection", chosen, Priority.REQUESTED)
    _enqueue_page.run(tx, page)


def _enqueue_for(tx: Transaction, run: Run, kind: WorkKind, subjects: Sequence[Subject]) -> None:
    outer, tx.enqueued = tx.enqueued, []
    enqueue_each(tx, kind, subjects, Priority.REQUESTED if run.repository else KINDS[kind].priority)
    _wait_for(tx, run, tx.enqueued, run.serial)
    tx.enqueued = outer


def _wait_for(
    tx: Transaction, run: Run, keys: Sequence[tuple[str, int]], serial: int | None = None
) -> None:
    """Only a read begun after `serial`, or after now, will count."""
    tx.preload(RunItem, ((*key, run.id) for key in keys))
    for kind, subject in keys:
        if not tx.get(RunItem, (kind, subject, run.id)):
            after = serial or tx.next_serial()
            tx.put(RunItem(kind=kind, subject=subject, run_id=run.id, serial=after))
            run.total += 1
            tx.put(run)


def _save(tx: Transaction, run: Run) -> None:
    if run.done + run.failed >= run.total and not run.is_fanning_out:
        run.status = "failed" if run.failed else "succeeded"
        run.finished_at, run.waiting_until = tx.now, None
    tx.put(run)
    if _is_full_sweep(run):
        _save_sweep(tx, run)


def _save_sweep(tx: Transaction, run: Run) -> None:
    state = sweep_state(tx, run.job)
    had_succeeded = state.succeeded_at is not None
    state.advanced_at = max(tx.now, run.waiting_until or 0)
    if run.finished_at:
        state.run_id = None if state.run_id == run.id else state.run_id
        state.finished_at, state.complete_as_of = tx.now, run.created_at
        # Retries may have mended what failed on the way. But if that was the listing of the
        # repositories, this run has not read those that the retries found.
        missed_some = run.job != "installations" and any(not e.repository for e in run.errors)
        still_fails = run.errors and (missed_some or troubles.has_failure(tx, run.job))
        state.last_error = run.errors[0].message if still_fails else None
        if not (missed_some or (run.failed and troubles.has_widespread_failure(tx, run.job))):
            state.succeeded_at = tx.now
    tx.put(state)
    if run.job == "installations" and state.succeeded_at and not had_succeeded:
        # First sweeps that ended before the repositories were found are made again.
        for other in (sweep_state(tx, "protection"), sweep_state(tx, "pulls")):
            if other.finished_at and not (other.succeeded_at or other.run_id):
                start(tx, other.name)


def _is_full_sweep(run: Run) -> bool:
    return scope.sees_all(run.factory) and run.installation_id is None and run.repository is None
