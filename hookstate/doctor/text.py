"""A diagnosis as lines for a person. Pure."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from hookstate.doctor import checks
from hookstate.doctor.checks import Diagnosis
from hookstate.reports.access import AccessReport
from hookstate.reports.findings import Finding
from hookstate.reports.summary import group_findings
from hookstate.reports.wording import counted, some_of

# Up to this many repositories each get a check of their own.
FEW = 20
GROUPS_SHOWN, NAMES_SHOWN = 30, 10
INDENT = " " * len("pass  ")


def lines(diagnosis: Diagnosis) -> Iterator[str]:
    for check in diagnosis.own:
        yield f"{check.status}  {check.name}: {check.message}"
        if check.fix:
            yield f"{INDENT}Fix: {check.fix}"
    if reports := diagnosis.repositories:
        yield ""
        yield from _one_by_one(reports) if len(reports) <= FEW else _in_groups(reports)
    counts = diagnosis.counts
    yield ""
    skipped = f"{counts['skip']} skipped, " if counts["skip"] else ""
    yield (
        f"{counts['pass']:,} passed, {skipped}{counted(counts['warn'], 'warning')}, "
        f"{counted(counts['fail'], 'failure')}."
    )


def _one_by_one(reports: Sequence[AccessReport]) -> Iterator[str]:
    first_with: dict[Finding, str] = {}
    for report in reports:
        check = checks.repository(report)
        yield f"{check.status}  {check.name}"
        if not report.findings:
            yield f"{INDENT}{check.message}"
        for finding in report.findings:
            first = first_with.setdefault(finding.shared, report.repository)
            if first != report.repository:
                finding = replace(finding, fix=f"As for {first}.")
            yield f"{INDENT}{finding.message}"
            yield f"{INDENT}Fix: {checks.fix_of(finding)}"


def _in_groups(reports: Sequence[AccessReport]) -> Iterator[str]:
    found = group_findings(reports)
    for finding, names in found[:GROUPS_SHOWN]:
        yield f"{finding.level}  GitHub App: {some_of(names, NAMES_SHOWN)}"
        yield f"{INDENT}{finding.message}"
        yield f"{INDENT}Fix: {finding.fix}"
    if len(found) > GROUPS_SHOWN:
        yield f"{INDENT}And {counted(len(found) - GROUPS_SHOWN, 'more finding')}."
    if passes := sum(report.status == "pass" for report in reports):
        yield f"pass  GitHub App: {counted(passes, 'repository', 'repositories')}"
    yield f"{INDENT}--json has a check for each repository."
