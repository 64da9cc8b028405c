"""Many access reports, boiled down to the few things that somebody has to do."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, get_args

from hookstate.reports.access import AccessReport
from hookstate.reports.findings import Finding
from store.findings import FINDING_LEVELS, FindingCode, Level

_GRAVEST_FIRST = get_args(Level)[::-1]


class FindingGroup(NamedTuple):
    finding: Finding
    repositories: list[str]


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


def gravest_first(counts: Counter[FindingCode]) -> list[FindingCode]:
    """The findings that some repository has: gravest first, then widest."""
    present = [code for code, count in counts.most_common() if count]
    return sorted(present, key=lambda code: _GRAVEST_FIRST.index(FINDING_LEVELS[code]))
