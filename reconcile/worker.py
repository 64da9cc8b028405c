"""Leases due work from the shared queue and does it, several batches at a time."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial

import structlog

from reconcile.context import JobContext, JobSettings, is_access_lost
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError, Transient
from reconcile.jobs import load_jobs
from reconcile.jobs.installations import read_installation
from reconcile.lanes import Lanes
from reconcile.recovery import OUTAGE_PAUSE_SECONDS, pause_after, report_crash, until_done
from store.database import Store
from store.errors import StoreError, Unavailable
from store.facts.installations import InstallationSeen
from store.queue import leases, troubles
from store.queue.kinds import KINDS
from store.queue.leases import LEASE_SECONDS, Deferred, Done, Failed, Lane, LeaseLost
from store.vocabulary import Priority

BUSY_POLL_SECONDS, IDLE_POLL_SECONDS = 0.02, 1
RENEW_SECONDS = LEASE_SECONDS / 3
# GitHub ends a request itself after 10 s, so a longer silence is a hang.
HANG_SECONDS = 10

log = structlog.get_logger()


class Worker:
    def __init__(self, store: Store, github: GitHub, settings: JobSettings) -> None:
        self._store, self._github, self._settings = store, github, settings
        self._jobs = load_jobs()
        self._lanes = Lanes(store.clock)
        self._crashes: Counter[Lane] = Counter()
        self._wake = store.on_commit()

    async def run(self) -> None:
        """Until cancelled. Work in hand is then given back to the queue."""
        async with asyncio.TaskGroup() as batches:
            while True:
                self._wake.clear()
                start_due = partial(self._start_due, batches)
                is_more_soon = await until_done(self._store, "queue", start_due)
                await asyncio.sleep(BUSY_POLL_SECONDS)
                if not is_more_soon:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(IDLE_POLL_SECONDS):
                            await self._wake.wait()

    async def _start_due(self, batches: asyncio.TaskGroup) -> bool:
        """Start all that there is room for. Returns whether more is about to come due."""
        while found := await self._next_due(within=0):
            kind, lane = found
            try:
                lease = await self._store.write(leases.acquire, kind, lane)
            except Unavailable:
                raise
            except Exception:
                # A bad row would otherwise stay at the head of the queue, and block every lane.
                self._crashes[lane] += 1
                pause = pause_after(self._crashes[lane])
                await report_crash(self._store, f"leasing {kind}", pause)
                self._lanes.pause(lane, self._store.clock() + pause)
                # Or a fault that all lanes share would fill the log.
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
                continue
            del self._crashes[lane]
            if lease:
                context = JobContext(self._store, self._github, lease, self._settings)
                self._lanes.start(lane)
                batches.create_task(self._do(context))
        return bool(await self._next_due(within=IDLE_POLL_SECONDS))

    async def _next_due(self, within: float) -> tuple[str, Lane] | None:
        closed, lowest = self._lanes.closed(), self._lanes.lowest_priority()
        until = self._store.clock() + within
        found = await self._store.read(leases.next_due, until, closed, lowest)
        if found is None and lowest == Priority.SWEEP:
            self._lanes.found_nothing(closed)
        return found

    async def _do(self, context: JobContext) -> None:
        lease = context.lease
        structlog.contextvars.bind_contextvars(work=lease.kind, installation=lease.installation_id)
        renewing = asyncio.create_task(self._keep_renewing(context))
        try:
            await self._run_job(context)
        finally:
            renewing.cancel()
            context.set_remaining_outcomes(Deferred(self._store.clock()))
            self._pause_if_limited(context)
            await self._finish(context)
            self._lanes.finish(lease.lane)
            self._wake.set()

    async def _run_job(self, context: JobContext) -> None:
        try:
            try:
                await self._jobs[context.lease.kind](context)
            except GitHubError as failure:
                if not (context.installation and is_access_lost(failure)):
                    raise
                await self._confirm_lost_access(context, failure)
            context.set_remaining_outcomes(Done())
        except GitHubError as failure:
            context.set_remaining_outcomes(failure)
        except LeaseLost, Unavailable:
            context.set_remaining_outcomes(Deferred(self._store.clock() + OUTAGE_PAUSE_SECONDS))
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

    def _pause_if_limited(self, context: JobContext) -> None:
        """Behind a full batch there may be thousands more, which would each meet the same limit."""
        lease = context.lease
        if 1 < len(lease.subjects) == KINDS[lease.kind].batch:
            for outcome in context.outcomes.values():
                if isinstance(outcome, Deferred):
                    outcome.keeps_place = self._lanes.pause(lease.lane, outcome.until)

    async def _finish(self, context: JobContext) -> None:
        lease = context.lease
        for subject, outcome in context.outcomes.items():
            if isinstance(outcome, Failed):
                repository = subject if lease.repositories else None
                log.warning("read failed", repository=repository, error=outcome.error)
        try:
            await self._store.write(leases.finish, lease, context.facts, context.outcomes)
        except (LeaseLost, Unavailable) as error:
            log.warning("a read was not stored and will be repeated", error=repr(error))
        except Exception as error:
            log.exception("a read could not be stored")
            # Left to expire, the lease would bring the same read back for ever, and unreported.
            outcomes = dict.fromkeys(lease.subjects, _internal(error))
            nothing = dict.fromkeys(lease.subjects, ())
            try:
                await self._store.write(leases.finish, lease, nothing, outcomes)
            except Exception:
                await report_crash(self._store, f"finishing {lease.kind}", LEASE_SECONDS)

    async def _keep_renewing(self, context: JobContext) -> None:
        with suppress(LeaseLost):
            while True:
                await asyncio.sleep(RENEW_SECONDS)
                with suppress(StoreError):
                    await self._store.write(leases.renew, context.lease)
                    await self._report_hang(context)

    async def _report_hang(self, context: JobContext) -> None:
        """With its timeouts and retries, a read takes a minute or more to count as failed."""
        now, installation_id = self._store.clock(), context.lease.installation_id
        for client in (context.client, self._github.app):
            if (since := client.identity.unanswered_since) and now > since + HANG_SECONDS:
                until = now + 2 * RENEW_SECONDS
                await self._store.write(
                    troubles.note_holdup, installation_id, "no_answer", until, since
                )


def _internal(error: Exception) -> Failed:
    return Failed(f"internal error: {type(error).__name__}", retry=True, cause="internal")
