"""The words for each finding: what is amiss, and who must do what about it. Pure."""

import math
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from msgspec import Struct, structs

from store.findings import ABOUT_PERMISSIONS, FINDING_LEVELS, FindingCode, Level
from store.queries.access import AccessState
from store.tables.installations import App, Installation
from store.views import View, moment
from store.vocabulary import DAY, RequirementReason

_READ_AGAIN = "To have it read at once, run `hookstate reconcile protection --repo OWNER/NAME`."
_UNREAD: dict[FindingCode, str] = {
    "protection_not_checked": "The default branch's protection has not been read yet.",
    "protection_outdated": "The default branch's rules may have changed since they were read.",
    "bypass_not_checked": "GitHub has not yet said whether the App may bypass the present rules.",
    "environments_not_checked": "The deployment environments have not been read as they now are.",
}
# A message, a fix, and the page of the repository's settings where the fix is made.
type Words = tuple[str, str, str | None]
_WORDS: dict[FindingCode, Words] = {
    "archived": (
        "The repository is archived, so nothing can be pushed to it.",
        "{admin} unarchives it if builds should work there.",
        "/settings",
    ),
    "installation_not_checked": (
        "The permissions of the installation on {account} have not been read yet.",
        "Run `hookstate reconcile installations`.",
        None,
    ),
    "pull_request_not_required": (
        "The default branch {branch} needs no pull request, so a build could push to it.",
        "{admin} adds an active ruleset for the default branch with "
        '"Require a pull request before merging".',
        "/settings/rules",
    ),
    "classic_unreadable": (
        "The default branch {branch} has classic protection that the App cannot read.",
        "To be certain, move it to a ruleset or give the App Administration read.",
        "/settings/branches",
    ),
    "empty_repository": (
        "The repository has no commits, so there is no default branch to protect yet.",
        "Push a first commit.",
        None,
    ),
    "app_can_bypass": (
        "The App may bypass the classic protection of {branch}.",
        "{admin} takes the App off that rule's bypass list.",
        "/settings/branches",
    ),
    "open_environments": (
        "Any branch may deploy to {environments}, so a build's CI could read the secrets there.",
        "{admin} limits the deployment branches.",
        "/settings/environments",
    ),
}
_WORDS_BY_REASON: dict[tuple[FindingCode, RequirementReason], Words] = {
    ("pull_request_not_required", "plan_unavailable"): (
        "The default branch {branch} needs no pull request: on its plan, a private repository "
        "can have no rules.",
        "An owner of {account} upgrades the plan or makes the repository public, then requires "
        "one in a ruleset.",
        "/settings/rules",
    ),
    ("app_can_bypass", "ruleset"): (
        "The App may bypass the pull request rule on {branch}.",
        "{admin} takes the App off the bypass list of its rulesets.",
        "/settings/rules",
    ),
}


class MissingPermission(View):
    name: str
    required: str
    granted: str | None
    # None until the App's own settings have been read.
    requested_by_app: bool | None

    @property
    def finding(self) -> FindingCode:
        is_unasked = self.requested_by_app is False
        return "permission_not_requested" if is_unasked else "permission_pending"


class Finding(Struct, frozen=True):
    code: FindingCode
    level: Level
    message: str
    fix: str
    # The page of the repository's settings where the fix is made.
    url: str | None = None

    @property
    def shared(self) -> Finding:
        """Equal for all the repositories that have the same trouble."""
        return structs.replace(self, url=None)


def describe(
    state: AccessState, missing: list[MissingPermission], app: App | None
) -> Iterator[Finding]:
    installation, protection = state.installation, state.protection
    for code in state.findings:
        if code == "link_lapsed":
            yield _finding(
                code,
                f"{state.name} was transferred to another account, so this factory's link to it "
                "has lapsed.",
                "Unlink it. If the factory should still see it, link it under its new name.",
            )
        elif code == "not_installed" or installation is None:
            yield not_installed(state.name, app)
        elif code == "installation_suspended":
            yield suspended(installation)
        elif code in ABOUT_PERMISSIONS:
            if missing:
                earned = permission_findings(installation, missing, app)
                yield from (each for each in earned if each.code == code)
        elif code == "read_failed":
            if installation.last_error:
                yield _read_failed("installation", installation.last_error)
            if protection.last_error:
                yield _read_failed("protection", protection.last_error)
        else:
            yield _about_repository(code, state, installation)


def not_installed(name: str, app: App | None) -> Finding:
    the_app = f"the App {app.slug}" if app else "the App"
    return _finding(
        "not_installed",
        f"No installation of the App covers {name}.",
        f"An owner of {name.partition('/')[0]} installs {the_app}, or adds this repository to "
        "its installation.",
    )


def suspended(installation: Installation) -> Finding:
    account = installation.account
    return _finding(
        "installation_suspended",
        f"The installation on {account} is suspended.",
        f"Whoever suspended it lifts that: an owner of {account} at {_settings(installation)}, "
        "or the App's owner.",
    )


def permission_findings(
    installation: Installation, missing: list[MissingPermission], app: App | None
) -> Iterator[Finding]:
    def earning(code: FindingCode) -> str:
        return ", ".join(f"{each.name}:{each.required}" for each in missing if each.finding == code)

    account, settings = installation.account, _settings(installation)
    if listed := earning("permission_pending"):
        yield _finding(
            "permission_pending",
            f"The installation on {account} has not accepted {listed}.",
            f"An owner of {account} accepts the App's request at {settings}",
        )
    if app and (listed := earning("permission_not_requested")):
        yield _finding(
            "permission_not_requested",
            f"The App does not ask for {listed}.",
            f"A manager of the App adds that at {app.settings_url} and an owner of {account} "
            f"then accepts it at {settings}",
        )


def _about_repository(code: FindingCode, state: AccessState, installation: Installation) -> Finding:
    """Only `url` names the repository, so that those with the same trouble can be grouped."""
    protection = state.protection
    if code in _UNREAD:
        return _finding(code, f"{_UNREAD[code]} {_next_read(code, state)}", _READ_AGAIN)
    message, fix, page = _WORDS_BY_REASON.get((code, protection.reason)) or _WORDS[code]
    blanks = {
        "account": installation.account,
        "admin": f"An admin of the repository, or an owner of {installation.account},",
        "branch": state.default_branch,
        "environments": ", ".join(protection.open_environments or ()),
    }
    url = _settings_page(installation, state.name, page)
    return _finding(code, message.format_map(blanks), fix.format_map(blanks), url)


def _next_read(code: FindingCode, state: AccessState) -> str:
    due_at, environments = state.read_due_at, state.protection.environments
    if code == "environments_not_checked" and environments.refusal:
        due_at = environments.checked_at + DAY
    if due_at is None:
        return "A coming protection sweep reads that."
    if due_at == 0:
        return "The read is in the queue now."
    return f"The next read is due by {moment(math.ceil(due_at / 60) * 60):%Y-%m-%d %H:%M} UTC."


def _read_failed(what: str, error: str) -> Finding:
    return _finding(
        "read_failed",
        f"The last read of the {what} failed, so the value before it stands: {error}",
        "hookstate tries again by itself. If it lasts, run `hookstate doctor`.",
    )


def _finding(code: FindingCode, message: str, fix: str, url: str | None = None) -> Finding:
    return Finding(code, FINDING_LEVELS[code], message, fix, url)


def _settings(installation: Installation) -> str:
    return installation.settings_url or "the installation's settings page"


def _settings_page(installation: Installation, repository: str, page: str | None) -> str | None:
    if page is None or installation.settings_url is None:
        return None
    # The installation's own page tells which GitHub this is.
    github = urlsplit(installation.settings_url)
    return f"{github.scheme}://{github.netloc}/{quote(repository)}{page}"
