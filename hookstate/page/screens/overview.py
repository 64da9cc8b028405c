"""The front page: counts, and the first few of each list that they lead to."""

from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import web

from hookstate.page.chart import Chart, chart
from hookstate.page.visit import Visit
from hookstate.reports.access import Counts, count_reports, read_reports
from hookstate.reports.history import Step, event_step
from hookstate.reports.status import Status, read_status
from hookstate.reports.summary import FindingGroup, gravest_first, group_findings
from store.db.reader import Reader
from store.findings import FINDING_LEVELS, FindingCode, Level
from store.queries import events, operations, repositories, triggers
from store.tables.installations import App
from store.tenants import scope
from store.views.pulls import TriggerView
from store.vocabulary import JobName, Permissions

CONFLICTS_SHOWN, EXAMPLES_SHOWN, EVENTS_SHOWN = 5, 6, 8


class FindingSummary(NamedTuple):
    code: FindingCode
    level: Level
    repositories: int
    examples: list[FindingGroup]


class Overview(NamedTuple):
    status: Status
    # Deliveries belong to no factory, so only the one that sees everything gets the chart.
    chart: Chart | None
    app: App | None
    conflicts: list[TriggerView]
    conflict_count: int
    counts: Counts
    findings: list[FindingSummary]
    events: list[Step]


async def show(visit: Visit) -> web.Response:
    overview = await visit.store.scan(_read, visit.factory, visit.required, visit.service.intervals)
    return await visit.render("overview.html", overview=overview)


def _read(
    db: Reader, factory: str, required: Permissions, intervals: Mapping[JobName, float]
) -> Overview:
    def summary(code: FindingCode) -> FindingSummary:
        count = counts.by_finding[code]
        # Asking for no more than there are ends the search at the last one.
        first = read_reports(
            db, factory, required, findings=[code], limit=min(count, EXAMPLES_SHOWN)
        )
        examples = [group for group in group_findings(first) if group.finding.code == code]
        return FindingSummary(code, FINDING_LEVELS[code], count, examples)

    with db.snapshot():
        counts = count_reports(db, factory, required)
        newest = triggers.page(db, factory, "live", limit=CONFLICTS_SHOWN, newest_first=True)
        return Overview(
            status=read_status(db, intervals, factory),
            chart=chart(operations.deliveries_by_hour(db)) if scope.sees_all(factory) else None,
            app=repositories.app(db),
            conflicts=[view for _, view in newest],
            conflict_count=triggers.count_live(db, factory),
            counts=counts,
            findings=[*map(summary, gravest_first(counts.by_finding))],
            events=[*map(event_step, events.latest(db, factory, EVENTS_SHOWN))],
        )
