"""The words for each finding: what is amiss, and who must do what about it. Pure."""

import math
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from msgspec import Struct, structs

from store.findings import FINDING_LEVELS
from store.findings import FindingCode as FindingCode
from store.findings import Level as Level
from store.queries.access import AccessState
from store.tables.installations import App, Installation
from store.tables.protection import Protection
from store.views import View, moment
from store.vocabulary import DAY

_READ_AGAIN = "To have it read at once, run `hookstate reconcile protection --repo OWNER/NAME`."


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
    def shared(self) -> "Finding":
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
        elif code in ("permission_pending", "permission_not_requested"):
            if missing:
                yield from permission_findings(installation, missing, app, code)
        elif code == "read_failed":
            if installation.last_error:
                yield _read_failed("installation", installation.last_error)
            if protection and protection.last_error:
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
    installation: Installation, missing: list[MissingPermission], app: App | None, code: FindingCode
) -> Iterator[Finding]:
    """The finding of that code, if any of the missing permissions earns it."""
    account, settings = installation.account, _settings(installation)
    listed = ", ".join(f"{each.name}:{each.required}" for each in missing if each.finding == code)
    if listed and code == "permission_pending":
        yield _finding(
            code,
            f"The installation on {account} has not accepted {listed}.",
            f"An owner of {account} accepts the App's request at {settings}",
        )
    elif listed and app:
        yield _finding(
            code,
            f"The App does not ask for {listed}.",
            f"A manager of the App adds that at {app.settings_url} and an owner of {account} "
            f"then accepts it at {settings}",
        )


def _about_repository(code: FindingCode, state: AccessState, installation: Installation) -> Finding:
    """Only `url` names the repository, so that those with the same trouble can be grouped."""
    protection = state.protection or Protection(repository_id=0)
    branch = state.repository.default_branch if state.repository else None
    admin = f"An admin of the repository, or an owner of {installation.account},"
    page = None
    match code:
        case "archived":
            message = "The repository is archived, so nothing can be pushed to it."
            fix, page = f"{admin} unarchives it if builds should work there.", ""
        case "installation_not_checked":
            message = (
                f"The permissions of the installation on {installation.account} have not been "
                "read yet."
            )
            fix = "Run `hookstate reconcile installations`."
        case "pull_request_not_required" if protection.reason == "plan_unavailable":
            message = (
                f"The default branch {branch} needs no pull request: on its plan, a private "
                "repository can have no rules."
            )
            fix = (
                f"An owner of {installation.account} upgrades the plan or makes the repository "
                "public, then requires one in a ruleset."
            )
            page = "/rules"
        case "pull_request_not_required":
            message = (
                f"The default branch {branch} needs no pull request, so a build could push to it."
            )
            fix = (
                f"{admin} adds an active ruleset for the default branch with "
                '"Require a pull request before merging".'
            )
            page = "/rules"
        case "classic_unreadable":
            message = (
                f"The default branch {branch} has classic protection that the App cannot read."
            )
            fix = "To be certain, move it to a ruleset or give the App Administration read."
            page = "/branches"
        case "empty_repository":
            message = "The repository has no commits, so there is no default branch to protect yet."
            fix = "Push a first commit."
        case "app_can_bypass" if protection.rulesets:
            message = f"The App may bypass the pull request rule on {branch}."
            fix, page = f"{admin} takes the App off the bypass list of its rulesets.", "/rules"
        case "app_can_bypass":
            message = f"The App may bypass the classic protection of {branch}."
            fix, page = f"{admin} takes the App off that rule's bypass list.", "/branches"
        case "open_environments":
            message = (
                f"Any branch may deploy to {', '.join(protection.open_environments or ())}, so a "
                "build's CI could read the secrets there."
            )
            fix, page = f"{admin} limits the deployment branches.", "/environments"
        case _:
            message, fix = f"{_UNREAD[code]} {_next_read(code, state, protection)}", _READ_AGAIN
    return _finding(code, message, fix, _settings_page(installation, state.name, page))


_UNREAD: dict[FindingCode, str] = {
    "protection_not_checked": "The default branch's protection has not been read yet.",
    "protection_outdated": "The default branch's rules may have changed since they were read.",
    "bypass_not_checked": "GitHub has not yet said whether the App may bypass the present rules.",
    "environments_not_checked": "The deployment environments have not been read as they now are.",
}


def _next_read(code: FindingCode, state: AccessState, protection: Protection) -> str:
    due_at = state.read_due_at
    if code == "environments_not_checked" and protection.environments.refusal:
        due_at = protection.environments.checked_at + DAY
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
    return f"{github.scheme}://{github.netloc}/{quote(repository)}/settings{page}"
