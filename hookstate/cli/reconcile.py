"""`hookstate reconcile`."""

import click

from hookstate.cli.common import ID, Opened, json_option, with_store
from hookstate.terminal import note, print_json, print_table
from store.vocabulary import JOB_NAMES, JobName
lazy from hookstate import foreground_jobs
lazy from store.views import moment
lazy from store.views.runs import run_view

# The log comes first, so that missed head moves keep their order; then what the rest build on.
ORDER: tuple[JobName, ...] = ("deliveries", "installations", "protection", "pulls")


@click.command()
@click.argument("jobs", nargs=-1, type=click.Choice(JOB_NAMES, case_sensitive=False))
@click.option("--installation", type=ID, metavar="ID", help="Only this installation.")
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository.")
@json_option
@with_store
async def reconcile(
    opened: Opened,
    jobs: tuple[JobName, ...],
    installation: int | None,
    repo: str | None,
    as_json: bool,
) -> None:
    """Reread GitHub now: the jobs named, or all. Exits 1 if any part failed."""
    chosen = [job for job in ORDER if job in jobs or not jobs]
    runs = await foreground_jobs.reconcile(
        opened.settings, opened.store, chosen, installation, repo
    )
    if as_json:
        print_json({"data": [run_view(run) for run in runs]})
    else:
        rows = [(run.job, run.status, run.done, run.failed) for run in runs]
        print_table(("Job", "Status", "Done", "Failed"), rows, empty="")
    for run in runs:
        for error in run.errors:
            where = error.repository or (
                error.installation_id and f"installation {error.installation_id}"
            )
            note(f"hookstate: {run.job}: {where or 'the App'}: {error.message}")
        if run.waiting_until:
            note(
                f"hookstate: {run.job}: the rest waits in the queue for GitHub's quota, "
                f"until {moment(run.waiting_until):%H:%M} UTC"
            )
    if any(run.status != "succeeded" for run in runs):
        raise click.exceptions.Exit(1)
