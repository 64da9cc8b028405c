"""What the front page shows one factory. Every list is bounded."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from hookstate.page.chart import Chart, chart
from hookstate.reports.status import Status, read_status
from hookstate.reports.summary import FindingGroup, group_findings, read_reports, tally
from store.db.reader import Reader
from store.queries import events, operations, triggers
from store.tables.feed import Event
from store.tenants import scope
from store.views.pulls import TriggerView
from store.vocabulary import AccessStatus, JobName, Permissions

CONFLICTS_SHOWN, GROUPS_SHOWN, EVENTS_SHOWN, REPOSITORIES_SHOWN = 25, 15, 12, 30


class Overview(NamedTuple):
    # Health and freshness are for anyone. The rest of it, and the chart, span all factories.
    status: Status
    chart: Chart | None
    conflicts: list[TriggerView]
    conflict_count: int
    groups: list[FindingGroup]
    group_count: int
    passing: list[str]
    repositories: Counter[AccessStatus]
    events: list[Event]


def read_overview(
    db: Reader, factory: str, required: Permissions, intervals: Mapping[JobName, float]
) -> Overview:
    with db.snapshot():
        reports = read_reports(db, factory, required)
        pressing = [each for each in group_findings(reports) if each.finding.level != "note"]
        live = triggers.page(db, factory, "live", limit=CONFLICTS_SHOWN)
        return Overview(
            status=read_status(db, intervals),
            chart=chart(operations.deliveries_by_hour(db)) if scope.sees_all(factory) else None,
            conflicts=[view for _, view in live],
            conflict_count=operations.count_live_triggers(db, factory),
            groups=pressing[:GROUPS_SHOWN],
            group_count=len(pressing),
            passing=[r.repository for r in reports if r.status == "pass"][:REPOSITORIES_SHOWN],
            repositories=tally(reports),
            events=events.latest(db, factory, EVENTS_SHOWN),
        )
