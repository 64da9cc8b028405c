"""What is amiss with a repository, and who must do what about it. Pure."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from store.tables.installations import App, Installation
from store.tables.protection import Protection
from store.views import View

Level = Literal["note", "warn", "fail"]
FindingCode = Literal[
    "not_installed",
    "installation_suspended",
    "installation_not_checked",
    "permission_pending",
    "permission_not_requested",
    "pull_request_not_required",
    "protection_not_checked",
    "app_can_bypass",
    "classic_unreadable",
    "empty_repository",
    "open_environments",
    "read_failed",
]


class MissingPermission(View):
    name: str
    required: str
    granted: str | None
    # None until the App's own settings have been read.
    requested_by_app: bool | None


class Finding(Struct, frozen=True):
    code: FindingCode
    level: Level
    message: str
    fix: str


def installation_findings(
    installation: Installation, missing: list[MissingPermission], app: App | None
) -> Iterator[Finding]:
    """These hold for every repository of the installation alike."""
    account = installation.account
    settings = installation.settings_url or "the installation's settings page"
    if installation.status != "active":
        yield Finding(
            "installation_suspended",
            "fail",
            f"The installation on {account} is suspended.",
            f"Whoever suspended it lifts that: an owner of {account} at {settings}, "
            "or the App's owner.",
        )
    if installation.permissions is None:
        yield Finding(
            "installation_not_checked",
            "warn",
            f"The permissions of the installation on {account} have not been read yet.",
            "Run `hookstate reconcile installations`.",
        )
    if pending := _listed(missing, is_requested=True):
        yield Finding(
            "permission_pending",
            "warn",
            f"The installation on {account} has not accepted {pending}.",
            f"An owner of {account} accepts the App's request at {settings}",
        )
    if app and (unasked := _listed(missing, is_requested=False)):
        yield Finding(
            "permission_not_requested",
            "warn",
            f"The App does not ask for {unasked}.",
            f"A manager of the App adds that at {app.settings_url} and an owner of {account} "
            f"then accepts it at {settings}",
        )
    if installation.last_error:
        yield _read_failed("installation", installation.last_error)


def protection_findings(branch: str | None, protection: Protection) -> Iterator[Finding]:
    """These name no repository, so that those with the same trouble can be listed together."""
    if protection.reason == "no_rule":
        yield Finding(
            "pull_request_not_required",
            "warn",
            f"The default branch {branch} needs no pull request, so a build could push to it.",
            "In the repository's settings, under Rules, add an active ruleset for the default "
            'branch with "Require a pull request before merging".',
        )
    elif protection.reason == "plan_unavailable":
        yield Finding(
            "pull_request_not_required",
            "warn",
            f"The default branch {branch} needs no pull request: on its plan, a private "
            "repository can have no rules.",
            "Upgrade the owner's plan or make it public, then require one in a ruleset.",
        )
    elif protection.reason == "not_checked":
        yield Finding(
            "protection_not_checked",
            "warn",
            "The default branch's protection has not been read yet.",
            "Run `hookstate reconcile protection`.",
        )
    elif protection.reason == "classic_unreadable":
        yield Finding(
            "classic_unreadable",
            "note",
            f"The default branch {branch} has classic protection that the App cannot read.",
            "To be certain, move it to a ruleset or give the App Administration read.",
        )
    elif protection.reason == "empty_repository":
        yield Finding(
            "empty_repository",
            "note",
            "The repository has no commits, so there is no default branch to protect yet.",
            "Push a first commit.",
        )
    if protection.app_can_bypass:
        yield Finding(
            "app_can_bypass",
            "warn",
            f"The App may bypass the pull request rule on {branch}.",
            "Take the App off the bypass list of the rulesets that cover the repository.",
        )
    if protection.open_environments:
        yield Finding(
            "open_environments",
            "note",
            f"Any branch may deploy to {', '.join(protection.open_environments)}, so a build's "
            "CI could read the secrets there.",
            "In the repository's settings, under Environments, limit the deployment branches.",
        )
    if protection.last_error:
        yield _read_failed("protection", protection.last_error)


def not_installed(name: str, app: App | None) -> Finding:
    the_app = f"the App {app.slug}" if app else "the App"
    return Finding(
        "not_installed",
        "fail",
        f"No installation of the App covers {name}.",
        f"An owner of {name.partition('/')[0]} installs {the_app}, or adds this repository to "
        "its installation.",
    )


def _read_failed(what: str, error: str) -> Finding:
    return Finding(
        "read_failed",
        "note",
        f"The last read of the {what} failed, so the value before it stands: {error}",
        "hookstate tries again by itself. If it lasts, run `hookstate doctor`.",
    )


def _listed(missing: list[MissingPermission], *, is_requested: bool) -> str:
    chosen = (each for each in missing if (each.requested_by_app is not False) == is_requested)
    return ", ".join(f"{each.name}:{each.required}" for each in chosen)
