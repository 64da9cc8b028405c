"""`hookstate repositories`."""

from collections.abc import AsyncIterator
from typing import get_args

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.cli.listing import BATCH, choices_option, csv_option, print_list
from store.findings import FindingCode
from store.vocabulary import DEFAULT_FACTORY, AccessStatus
lazy from hookstate.reports.access import AccessReport, read_reports
lazy from store.queries.access import START

COLUMNS = ("Repository", "Status", "Branch", "Pull request", "Approvals", "Findings", "Read")


@click.command()
@click.argument("part_of_name", required=False, default="")
@choices_option(
    "--status", "statuses", get_args(AccessStatus), "Only with one of: pass, warn, fail."
)
@choices_option(
    "--finding",
    "findings",
    get_args(FindingCode),
    "Only with one of these, such as app_can_bypass.",
)
@json_option
@csv_option
@with_store
async def repositories(
    opened: Opened,
    part_of_name: str,
    statuses: list[AccessStatus],
    findings: list[FindingCode],
    as_json: bool,
    as_csv: bool,
) -> None:
    """List repositories with their access reports, by name."""

    async def batches() -> AsyncIterator[list[AccessReport]]:
        after = START
        while batch := await opened.store.scan(
            read_reports,
            DEFAULT_FACTORY,
            opened.settings.required_permissions,
            statuses=statuses,
            findings=findings,
            containing=part_of_name.strip().lower(),
            after=after,
            limit=BATCH,
        ):
            after = batch[-1].position
            yield batch

    await print_list(
        batches(), as_json, as_csv, lambda r: r, COLUMNS, _row, empty="No repositories."
    )


def _row(report: AccessReport) -> tuple[object, ...]:
    protection = report.protection
    return (
        report.repository,
        report.status,
        report.default_branch,
        protection.pull_request,
        protection.required_approvals,
        ",".join(finding.code for finding in report.findings) or None,
        protection.checked_at,
    )
