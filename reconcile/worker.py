"""Takes due work from the shared queue and does it, several batches at a time."""

import asyncio
from collections import Counter
from contextlib import suppress

import structlog

from reconcile.context import JobContext, is_access_lost
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError, Transient
from reconcile.jobs import JOBS
from reconcile.jobs.installations import read_installation
from store.database import Store
from store.errors import Unavailable
from store.facts.installations import InstallationSeen
from store.queue import leases
from store.queue.leases import LEASE_SECONDS, Deferred, Done, Failed, Lease, LeaseLost, Line
from store.vocabulary import Priority

# Batches that one installation may have running, so that a slow one never holds up another.
LINE_WIDTH = {Priority.CONFLICTS: 4, Priority.REQUESTED: 3, Priority.SWEEP: 3, Priority.DAILY: 1}
# Batches in all. Past the first figure, sweeps leave the room to what a webhook asked for.
MOST_SWEEPING, MOST_RUNNING = 32, 64
BUSY_POLL_SECONDS, IDLE_POLL_SECONDS = 0.02, 1

log = structlog.get_logger()


class Worker:
    def __init__(self, store: Store, github: GitHub, settle_seconds: float) -> None:
        self._store, self._github, self._settle_seconds = store, github, settle_seconds
        self._running: Counter[Line] = Counter()
        self._wake = store.on_commit()

    async def run(self) -> None:
        """Until cancelled. Work in hand is then given back to the queue."""
        async with asyncio.TaskGroup() as batches:
            while True:
                self._wake.clear()
                is_work_near = False
                with suppress(Unavailable):
                    while await self._start_next(batches):
                        pass
                    soon = self._store.clock() + IDLE_POLL_SECONDS
                    is_work_near = bool(await self._store.read(leases.next_due, soon, self._full()))
                await asyncio.sleep(BUSY_POLL_SECONDS)
                if not is_work_near:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(IDLE_POLL_SECONDS):
                            await self._wake.wait()

    def _full(self) -> list[Line]:
        return [line for line, count in self._running.items() if count >= LINE_WIDTH[line[1]]]

    async def _start_next(self, batches: asyncio.TaskGroup) -> bool:
        if self._running.total() >= MOST_RUNNING:
            return False
        least = Priority.DAILY if self._running.total() < MOST_SWEEPING else Priority.REQUESTED
        work = await self._store.read(leases.next_due, self._store.clock(), self._full(), least)
        if work is None:
            return False
        if lease := await self._store.write(leases.acquire, work, JOBS[work.kind].batch):
            self._running[lease.installation_id, lease.priority] += 1
            batches.create_task(self._do(lease))
        return True

    async def _do(self, lease: Lease) -> None:
        structlog.contextvars.bind_contextvars(work=lease.kind, installation=lease.installation_id)
        context = JobContext(self._store, self._github, lease, self._settle_seconds)
        renewing = asyncio.create_task(self._keep_renewing(lease))
        try:
            await self._read(context)
        finally:
            renewing.cancel()
            context.set_remaining_outcomes(Deferred(self._store.clock()))
            await self._finish(context)
            self._running -= Counter([(lease.installation_id, lease.priority)])
            self._wake.set()

    async def _read(self, context: JobContext) -> None:
        try:
            try:
                await JOBS[context.lease.kind].run(context)
            except GitHubError as failure:
                if not (context.installation and is_access_lost(failure)):
                    raise
                await self._confirm_lost_access(context, failure)
            context.set_remaining_outcomes(Done())
        except GitHubError as failure:
            context.set_remaining_outcomes(failure)
        except (LeaseLost, Unavailable):
            pass
        except Exception as error:
            log.exception("a job crashed")
            context.set_remaining_outcomes(_internal(error))

    async def _confirm_lost_access(self, context: JobContext, failure: GitHubError) -> None:
        """A suspended or deleted installation is news to store, not a failure to retry."""
        fact = await read_installation(self._store, self._github, context.lease.installation_id)
        if isinstance(fact, InstallationSeen) and fact.status == "active":
            # GitHub contradicts itself for now. Storing "active" would ask for this work at once.
            raise Transient(str(failure))
        await context.add_facts(next(iter(context.lease.subjects)), fact)

    async def _finish(self, context: JobContext) -> None:
        lease, quotas = context.lease, context.client.identity.budget.known()
        for subject, outcome in context.outcomes.items():
            if isinstance(outcome, Failed):
                repository = subject if lease.repositories else None
                log.warning("read failed", repository=repository, error=outcome.error)
        try:
            await self._store.write(leases.finish, lease, context.facts, context.outcomes, quotas)
        except (LeaseLost, Unavailable) as error:
            log.warning("a read was not stored and will be repeated", error=repr(error))
        except Exception as error:
            log.exception("a read could not be stored")
            # Left to expire, the lease would bring the same read back for ever, and unreported.
            outcomes = dict.fromkeys(lease.subjects, _internal(error))
            nothing = dict.fromkeys(lease.subjects, ())
            with suppress(Exception):
                await self._store.write(leases.finish, lease, nothing, outcomes, quotas)

    async def _keep_renewing(self, lease: Lease) -> None:
        with suppress(LeaseLost):
            while True:
                await asyncio.sleep(LEASE_SECONDS / 3)
                with suppress(Unavailable):
                    await self._store.write(leases.renew, lease)


def _internal(error: Exception) -> Failed:
    return Failed(f"internal error: {type(error).__name__}", retry=True)
