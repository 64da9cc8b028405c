"""The findings that an access report can have, and how grave each is."""

from collections.abc import Iterable
from typing import Literal, get_args

from store.vocabulary import AccessStatus

Level = Literal["note", "warn", "fail"]
# In the order that a report lists them.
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
_FAILURES: set[FindingCode] = {"not_installed", "link_lapsed", "installation_suspended"}
_NOTES: set[FindingCode] = {
    "archived",
    "classic_unreadable",
    "empty_repository",
    "open_environments",
    "read_failed",
}
FINDING_LEVELS: dict[FindingCode, Level] = {
    code: "fail" if code in _FAILURES else "note" if code in _NOTES else "warn"
    for code in get_args(FindingCode)
}
ABOUT_PERMISSIONS: list[FindingCode] = ["permission_pending", "permission_not_requested"]
AWAITING_A_READ: set[FindingCode] = {
    "protection_not_checked",
    "protection_outdated",
    "bypass_not_checked",
    "environments_not_checked",
}


def status_of(codes: Iterable[FindingCode]) -> AccessStatus:
    levels = {FINDING_LEVELS[code] for code in codes}
    return "fail" if "fail" in levels else "warn" if "warn" in levels else "pass"
