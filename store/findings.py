"""The findings that an access report can have, and how grave each is."""

from collections.abc import Iterable
from typing import Literal

from store.vocabulary import AccessStatus

Level = Literal["note", "warn", "fail"]
FindingCode = Literal[
    "not_installed",
    "link_lapsed",
    "installation_suspended",
    "archived",
    "installation_not_checked",
    "permission_pending",
    "permission_not_requested",
    "pull_request_not_required",
    "protection_not_checked",
    "protection_outdated",
    "classic_unreadable",
    "empty_repository",
    "app_can_bypass",
    "bypass_not_checked",
    "environments_not_checked",
    "open_environments",
    "read_failed",
]
# In the order that a report lists them.
FINDING_LEVELS: dict[FindingCode, Level] = {
    "not_installed": "fail",
    "link_lapsed": "fail",
    "installation_suspended": "fail",
    "archived": "note",
    "installation_not_checked": "warn",
    "permission_pending": "warn",
    "permission_not_requested": "warn",
    "pull_request_not_required": "warn",
    "protection_not_checked": "warn",
    "protection_outdated": "warn",
    "classic_unreadable": "note",
    "empty_repository": "note",
    "app_can_bypass": "warn",
    "bypass_not_checked": "warn",
    "environments_not_checked": "warn",
    "open_environments": "note",
    "read_failed": "note",
}
AWAITING_A_READ: set[FindingCode] = {
    "protection_not_checked",
    "protection_outdated",
    "bypass_not_checked",
    "environments_not_checked",
}


def status_of(codes: Iterable[FindingCode]) -> AccessStatus:
    levels = {FINDING_LEVELS[code] for code in codes}
    return "fail" if "fail" in levels else "warn" if "warn" in levels else "pass"
