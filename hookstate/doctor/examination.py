"""Gathering what the checks judge, and deciding whether to reread GitHub first."""

from collections.abc import Mapping, Sequence

from hookstate import foreground_jobs
from hookstate.connections import github_for, job_intervals
from hookstate.doctor import checks
from hookstate.doctor.app_checks import NO_CREDENTIALS, app_checks
from hookstate.doctor.checks import ACCESS_JOBS, Check, Diagnosis
from hookstate.doctor.live_checks import live_checks
from hookstate.doctor.live_probe import logged_payloads, try_sample
from hookstate.doctor.probe import Probe, or_failure, probe
from hookstate.reports.access import AccessReport, read_reports, report
from hookstate.settings import Settings
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError
from store.database import Store
from store.db.reader import Reader
from store.db.transaction import Transaction
from store.queries import factories, operations, repositories, samples
from store.queries.access import AccessState
from store.queue import runs
from store.tables.installations import App
from store.tables.queue import SweepState
from store.vocabulary import DEFAULT_FACTORY, JobName, Permissions

# Up to this many repositories, rereading costs a moment and a handful of requests.
SMALL_APP = 100


async def examine(settings: Settings, store: Store) -> Diagnosis:
    await store.try_writing()
    failed_deliveries = (await store.read(operations.totals)).failed_deliveries
    is_served = await store.backend.is_served()
    own = [checks.database(store.backend.location, failed_deliveries), checks.server(is_served)]

    async with github_for(settings, store) as github:
        found = await probe(store, github) if github else None
        own += app_checks(found, settings.github_api_url) if found else [NO_CREDENTIALS]
        app = found.app if found and isinstance(found.app, App) else None

        state = await _state(settings, store, is_served=is_served, can_reread=app is not None)
        if github and found and app:
            own += await _try_live(settings, store, github, found)
    own.append(state)
    reports = await store.scan(_every_report, settings.required_permissions)
    if app and state.status != "fail":
        known = await store.scan(repositories.installations, DEFAULT_FACTORY)
        own.append(checks.installations(known, reports, f"{app.html_url}/installations/new"))
        own += checks.links(await store.scan(factories.page))
    return Diagnosis(own, reports)


async def _try_live(settings: Settings, store: Store, github: GitHub, found: Probe) -> list[Check]:
    attempts = [] if isinstance(found.attempts, GitHubError) else found.attempts
    logged = await or_failure(logged_payloads(github, attempts))
    trial = None
    if sample := await store.scan(samples.sample):
        heard = [] if isinstance(logged, GitHubError) else logged
        trial = await try_sample(github, sample, heard, settings.watched_files)
    return list(live_checks(found, logged, trial, store.clock()))


def should_reread(
    jobs: Sequence[SweepState],
    intervals: Mapping[JobName, float],
    *,
    repositories: int,
    is_served: bool,
    now: float,
) -> bool:
    if repositories <= SMALL_APP or not all(job.finished_at for job in jobs):
        return True
    # A server that is behind already has that work queued; asking again would only wait for it.
    is_stale = any(now > (job.finished_at or 0) + intervals[job.name] for job in jobs)
    return is_stale and not is_served


async def _state(settings: Settings, store: Store, *, is_served: bool, can_reread: bool) -> Check:
    progress, intervals = await store.read(operations.progress), job_intervals(settings)
    jobs, now = [progress.jobs[name] for name in ACCESS_JOBS], store.clock()
    count = await store.read(operations.count_repositories)
    if not (
        can_reread
        and should_reread(jobs, intervals, repositories=count, is_served=is_served, now=now)
    ):
        return checks.stored_state(jobs, intervals, now)
    if count <= SMALL_APP:
        await store.write(_ask_for_details)
    return checks.reread_state(
        await foreground_jobs.reconcile(settings, store, ACCESS_JOBS, None, None)
    )


def _ask_for_details(tx: Transaction) -> None:
    """A sweep rereads bypasses and environments only daily, which would hide a fix for a day."""
    runs.start(tx, "protection", thorough=True)


def _every_report(db: Reader, required: Permissions) -> list[AccessReport]:
    app = repositories.app(db)
    uncovered = [
        report(AccessState(name), required, app) for name in operations.uncovered_links(db)
    ]
    return read_reports(db, DEFAULT_FACTORY, required) + uncovered
