"""`hookstate status`."""

import click
lazy import msgspec

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import print_json, print_table, say
lazy from hookstate.connections import job_intervals
lazy from hookstate.reports.health import Dependency
lazy from hookstate.reports.status import Status, read_status
lazy from hookstate.reports.wording import ago, counted, duration

QUOTAS_SHOWN = 6


@click.command()
@json_option
@with_store
async def status(opened: Opened, as_json: bool) -> None:
    """Show how fresh each job is, the queue and GitHub's quota. Reads only the store."""
    found = await opened.store.scan(read_status, job_intervals(opened.settings))
    is_served = await opened.store.backend.is_served()
    if as_json:
        print_json({"data": {"serving": is_served} | msgspec.to_builtins(found)})
        return
    _print_summary(found, is_served, opened.store.backend.location)
    for print_part in (_print_jobs, _print_queue, _print_quotas):
        say()
        print_part(found)
    if found.failing_reads:
        say()
        _print_failing_reads(found)


def _print_summary(found: Status, is_served: bool, database: str) -> None:
    say(f"Health      {found.health.status}")
    for each in found.health.dependencies:
        if each.status != "healthy":
            say(f"            {each.name}: {each.message}{_period(each)}")
    say(f"Server      {'running' if is_served else 'not running; start it with `hookstate serve`'}")
    say(f"Database    {database}")
    repositories = counted(found.repositories, "repository", "repositories")
    say(f"Holds       {repositories}, {counted(found.live_triggers, 'live conflict')}")
    last = f"last received {ago(found.last_delivery_at)}" if found.last_delivery_at else "none yet"
    say(f"Deliveries  {last}")
    if found.failed_deliveries:
        say(f"            {found.failed_deliveries:,} failed: `hookstate deliveries list --failed`")


def _period(dependency: Dependency) -> str:
    ends = {"since": dependency.since, "until": dependency.until}
    return "".join(f", {word} {at:%Y-%m-%d %H:%M:%S} UTC" for word, at in ends.items() if at)


def _print_jobs(found: Status) -> None:
    print_table(
        ("Job", "Every", "Takes", "Last good read", "State"),
        (
            (
                job.name,
                job.interval_seconds and duration(job.interval_seconds),
                None if job.took_seconds is None else duration(job.took_seconds),
                ago(job.succeeded_at),
                job.message,
            )
            for job in found.jobs
        ),
        empty="",
    )


def _print_failing_reads(found: Status) -> None:
    print_table(
        ("Failing read", "Of", "Since", "Next try", "Error"),
        (
            (
                each.kind,
                each.repository or each.account or "the App",
                each.since,
                each.retry_at or "the next sweep",
                each.error,
            )
            for each in found.failing_reads
        ),
        empty="",
    )
    if more := found.failing_read_count - len(found.failing_reads):
        say(f"And {more:,} more.")


def _print_queue(found: Status) -> None:
    print_table(
        ("Queued work", "Total", "Due", "Failing"),
        ((each.kind, each.total, each.due, each.failing) for each in found.queue),
        empty="The queue is empty.",
    )


def _print_quotas(found: Status) -> None:
    print_table(
        ("Installation", "Quota", "Left", "Resets", "Blocked until"),
        (
            (
                each.installation_id or "the App",
                each.resource,
                f"{each.remaining:,} of {each.limit:,}" if each.limit else None,
                each.reset_at if each.limit else None,
                each.blocked_until,
            )
            for each in found.quotas[:QUOTAS_SHOWN]
        ),
        empty="No quota has been spent this hour.",
    )
    if len(found.quotas) > QUOTAS_SHOWN:
        say(f"{len(found.quotas) - QUOTAS_SHOWN:,} more have more left; --json lists them all.")
