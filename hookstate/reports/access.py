"""Access reports: whether a build can work in a repository."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from hookstate.permissions import covers
from hookstate.reports.findings import Finding, MissingPermission, describe
from store.db.reader import Reader
from store.db.sql import as_list
from store.findings import ABOUT_PERMISSIONS, FindingCode, status_of
from store.queries import access, repositories
from store.queries.access import START, AccessState, Position
from store.queries.findings import Grants, distinct_grants
from store.tables.installations import App, Installation
from store.views import View, moment
from store.views.protection import ProtectionView, protection_view
from store.vocabulary import AccessStatus, InstallationStatus, Permissions

NO_LIMIT = 2**31 - 1


class Holder(View):
    id: int
    account: str
    status: InstallationStatus
    settings_url: str | None
    checked_at: datetime | None
    last_error: str | None


class AccessReport(View):
    repository: str
    repository_id: int | None
    default_branch: str | None
    status: AccessStatus
    installation: Holder | None
    missing_permissions: list[MissingPermission]
    protection: ProtectionView
    findings: list[Finding]

    @property
    def position(self) -> Position:
        return self.repository.lower(), self.repository_id or 0


class Counts(NamedTuple):
    by_status: Counter[AccessStatus]
    by_finding: Counter[FindingCode]


def read_report(db: Reader, factory: str, name: str, required: Permissions) -> AccessReport:
    state = access.one(db, factory, name)
    found = report(state, required, None)
    if found.missing_permissions or found.status == "fail":
        # Only these findings quote the App's settings, so the usual read is spared that query.
        return report(state, required, repositories.app(db))
    return found


def read_reports(
    db: Reader,
    factory: str,
    required: Permissions,
    *,
    statuses: Collection[AccessStatus] = (),
    findings: Collection[FindingCode] = (),
    containing: str = "",
    after: Position = START,
    limit: int = NO_LIMIT,
) -> list[AccessReport]:
    """By name. Each has one of the statuses and one of the findings, where any are given."""
    app = repositories.app(db)
    grants = _short_grants(db, required, app) if statuses or findings else {}
    states = access.page(db, factory, grants, statuses, findings, containing, after, limit)
    return [report(state, required, app) for state in states]


def count_reports(db: Reader, factory: str, required: Permissions) -> Counts:
    counts = Counts(Counter(), Counter())
    grants = _short_grants(db, required, repositories.app(db))
    for codes, number in access.count(db, factory, grants).items():
        counts.by_status[status_of(codes)] += number
        counts.by_finding.update(dict.fromkeys(codes, number))
    return counts


def missing_permissions(
    granted: Permissions, required: Permissions, app: App | None
) -> list[MissingPermission]:
    return [
        MissingPermission(
            name,
            level,
            granted.get(name),
            covers(app.permissions.get(name), level) if app else None,
        )
        for name, level in required.items()
        if not covers(granted.get(name), level)
    ]


def report(state: AccessState, required: Permissions, app: App | None) -> AccessReport:
    installation = state.installation
    missing: list[MissingPermission] = []
    if installation and installation.permissions is not None and state.is_held:
        missing = missing_permissions(installation.permissions, required, app)
    findings = [*describe(state, missing, app)]
    return AccessReport(
        repository=state.name,
        repository_id=state.repository_id,
        default_branch=state.default_branch,
        status=status_of([each.code for each in findings]) if findings else "pass",
        installation=_holder(installation) if installation else None,
        missing_permissions=missing,
        protection=protection_view(state.protection),
        findings=findings,
    )


def _short_grants(db: Reader, required: Permissions, app: App | None) -> Grants:
    earned = {
        text: {each.finding for each in missing_permissions(granted, required, app)}
        for text, granted in distinct_grants(db).items()
    }
    return {code: as_list(t for t in earned if code in earned[t]) for code in ABOUT_PERMISSIONS}


def _holder(installation: Installation) -> Holder:
    return Holder(
        installation.id,
        installation.account,
        installation.status,
        installation.settings_url,
        moment(installation.checked_at),
        installation.last_error,
    )
