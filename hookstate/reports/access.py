"""Access reports: whether a build can work in a repository. Pure."""

from datetime import datetime

from hookstate.permissions import covers
from hookstate.reports.findings import (
    Finding,
    MissingPermission,
    installation_findings,
    not_installed,
    protection_findings,
)
from store.queries.access import AccessState
from store.tables.installations import App, Installation
from store.tables.protection import Protection
from store.views import View, moment
from store.views.protection import ProtectionView, protection_view
from store.vocabulary import AccessStatus, InstallationStatus, Permissions

_UNCHECKED = Protection(repository_id=0)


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


def holder_of(state: AccessState) -> Installation | None:
    is_held = state.repository is not None and not state.repository.removed
    return state.installation if is_held else None


def is_enough(granted: Permissions, required: Permissions) -> bool:
    return all(covers(granted.get(name), level) for name, level in required.items())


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
    repository, installation = state.repository, holder_of(state)
    protection = state.protection or _UNCHECKED
    branch = repository.default_branch if repository else None
    missing: list[MissingPermission] = []
    if installation is None:
        findings = [not_installed(state.name, app)]
    else:
        if installation.permissions is not None:
            missing = missing_permissions(installation.permissions, required, app)
        findings = [*installation_findings(installation, missing, app)]
        if installation.status == "active":
            findings += protection_findings(branch, protection)
    levels = {finding.level for finding in findings}
    return AccessReport(
        repository=state.name,
        repository_id=repository.id if repository else None,
        default_branch=branch,
        status="fail" if "fail" in levels else "warn" if "warn" in levels else "pass",
        installation=_holder(state.installation) if state.installation else None,
        missing_permissions=missing,
        protection=protection_view(protection),
        findings=findings,
    )


def _holder(installation: Installation) -> Holder:
    return Holder(
        installation.id,
        installation.account,
        installation.status,
        installation.settings_url,
        moment(installation.checked_at),
        installation.last_error,
    )
