"""Many access reports, boiled down to the few things that somebody has to do."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, get_args

from hookstate.reports.access import AccessReport, report
from hookstate.reports.findings import Finding, Level
from store.db.reader import Reader
from store.queries import access, repositories
from store.vocabulary import AccessStatus, Permissions

_GRAVEST_FIRST = get_args(Level)[::-1]


class FindingGroup(NamedTuple):
    finding: Finding
    repositories: list[str]


def read_reports(db: Reader, factory: str, required: Permissions) -> list[AccessReport]:
    app = repositories.app(db)
    return [report(state, required, app) for state in access.page(db, factory)]


def group_findings(reports: Iterable[AccessReport]) -> list[FindingGroup]:
    """Each finding once, with the repositories that share it: gravest first, then widest."""
    sharing: defaultdict[Finding, list[str]] = defaultdict(list)
    for each in reports:
        for finding in each.findings:
            sharing[finding.shared].append(each.repository)
    return sorted(
        map(FindingGroup._make, sharing.items()),
        key=lambda each: (_GRAVEST_FIRST.index(each.finding.level), -len(each.repositories)),
    )


def tally(reports: Iterable[AccessReport]) -> Counter[AccessStatus]:
    return Counter(each.status for each in reports)
