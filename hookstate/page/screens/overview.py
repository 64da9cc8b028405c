"""The front page: counts, and the first few of each list that they lead to."""

from aiohttp import web

from hookstate.page.visit import Visit
from hookstate.reports.access import count_reports, read_reports
from hookstate.reports.history import event_step
from hookstate.reports.status import read_status
from hookstate.reports.summary import FindingGroup, gravest_first, group_findings
from store.db.reader import Reader
from store.findings import FindingCode
from store.queries import events, operations, repositories, triggers

CONFLICTS_SHOWN, EXAMPLES_SHOWN, EVENTS_SHOWN = 5, 6, 8


async def show(visit: Visit) -> web.Response:
    return await visit.render("overview.html", **await visit.store.scan(_read, visit))


def _read(db: Reader, visit: Visit) -> dict[str, object]:
    factory, required = visit.factory, visit.required

    def examples(code: FindingCode) -> list[FindingGroup]:
        # Asking for no more than there are ends the search at the last one.
        limit = min(counts.by_finding[code], EXAMPLES_SHOWN)
        first = read_reports(db, factory, required, findings=[code], limit=limit)
        return [group for group in group_findings(first) if group.finding.code == code]

    with db.snapshot():
        counts = count_reports(db, factory, required)
        newest = triggers.page(db, factory, "live", limit=CONFLICTS_SHOWN, newest_first=True)
        return {
            "status": read_status(db, visit.service.intervals, factory),
            "deliveries_by_hour": visit.sees_all and operations.deliveries_by_hour(db),
            "app": repositories.app(db),
            "conflicts": [view for _, view in newest],
            "conflict_count": triggers.count_live(db, factory),
            "counts": counts,
            "examples": {code: examples(code) for code in gravest_first(counts.by_finding)},
            "events": [*map(event_step, events.latest(db, factory, EVENTS_SHOWN))],
        }
