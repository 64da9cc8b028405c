"""The terminal's side of `hookstate setup`: what is checked first, and what is said."""

import asyncio
import threading
import webbrowser
from collections.abc import Mapping
from pathlib import Path

from hookstate.errors import Mistake
from hookstate.obstacles import require_reachable
from hookstate.permissions import BUILD_PERMISSIONS, format_permissions
from hookstate.settings import STORED_APP_FILE, Settings, ensure_data_dir
from hookstate.setup.manifest import LEAST_PERMISSIONS, NO_ADDRESS, Plan
from hookstate.setup.registration import Registration, install_url
from hookstate.setup.stored_app import RegisteredApp, check_writable, settings_for, store
from hookstate.terminal import note, say

_CREDENTIALS = (
    "APP_ID",
    "PRIVATE_KEY",
    "PRIVATE_KEY_FILE",
    "WEBHOOK_SECRET",
    "WEBHOOK_SECRET_FILE",
)


def permissions_to_require(settings: Settings, *, for_builds: bool) -> Mapping[str, str]:
    if not for_builds:
        return LEAST_PERMISSIONS
    # What an earlier setup stored describes the earlier App, not the operator's builds.
    if "REQUIRED_PERMISSIONS" in _set_by_operator(settings):
        return settings.required_permissions
    return BUILD_PERMISSIONS


def run_setup(settings: Settings, plan: Plan, *, port: int, browser: bool, force: bool) -> None:
    path = _stored_file(settings)
    if not force:
        _refuse_to_replace(settings)
    ensure_data_dir(settings)
    check_writable(path)

    def keep(app: RegisteredApp) -> None:
        kept = store(path, settings_for(app, plan), replace=force)
        say(f"Registered App {app.id}. Its id, key and webhook secret are in {path}")
        if kept:
            say(f"The settings that were there are now in {kept}")

    registration = Registration(plan, port, keep)
    # A proxy or a CA takes a restart, which would lose an App that GitHub had already made.
    asyncio.run(require_reachable(plan.api_url))
    _describe(plan)
    say()
    say("Open this page in a browser on this machine (Ctrl-C gives up):")
    say(f"  {registration.url}")
    say()
    if browser:
        # A text-mode browser does not return until it is closed.
        threading.Thread(target=webbrowser.open, args=[registration.url], daemon=True).start()
    app = asyncio.run(registration.run())
    _warn_of_overrides(settings, plan)
    _say_what_is_next(settings, plan, app)


def _stored_file(settings: Settings) -> Path:
    return settings.data_dir / STORED_APP_FILE


def _set_by_operator(settings: Settings) -> dict[str, str]:
    stored = str(_stored_file(settings))
    return {name: origin for name, origin in settings.origins.items() if origin != stored}


def _refuse_to_replace(settings: Settings) -> None:
    fix = "check it with `hookstate doctor`, or pass --force to register another"
    if settings.app_id:
        raise Mistake(
            f"App {settings.app_id} is already set up in {settings.origins['APP_ID']}; {fix}"
        )
    if _stored_file(settings).exists():
        raise Mistake(f"{_stored_file(settings)} already exists; {fix}")


def _describe(plan: Plan) -> None:
    say(f"This registers a GitHub App at {plan.apps_url}")
    say(f"  Permissions: {format_permissions(plan.permissions).replace(',', ', ')}")
    say(f"  Events:      {', '.join(plan.events)}")
    if plan.webhook_url == NO_ADDRESS:
        say("  Webhook:     no --webhook-url, so hookstate will follow GitHub's delivery log.")
        say("               GitHub will list every delivery as failed; that is expected.")
    else:
        say(f"  Webhook:     {plan.webhook_url}")
    say()
    adds = "Administration read adds" if plan.administration else "--administration would add"
    say(f"{adds} ruleset and protection changes as they happen, rather than at the")
    say("next sweep, and the details of classic branch protection.")


def _warn_of_overrides(settings: Settings, plan: Plan) -> None:
    differs = settings.required_permissions != plan.required_permissions
    for name, origin in _set_by_operator(settings).items():
        if name in _CREDENTIALS or (name == "REQUIRED_PERMISSIONS" and differs):
            note(f"hookstate: HOOKSTATE_{name} in {origin} overrides what was stored; remove it")


def _say_what_is_next(settings: Settings, plan: Plan, app: RegisteredApp) -> None:
    if plan.required_permissions == LEAST_PERMISSIONS:
        say("HOOKSTATE_REQUIRED_PERMISSIONS is stored there too, as these read permissions, so")
        say("that doctor does not ask for write access. Delete the line when builds need it.")
    if not app.webhook_secret:
        say("GitHub gave no webhook secret, so the stored one is hookstate's own.")
        say(f"Enter it in the App's settings, under {plan.apps_url}")
    if settings.sqlite_path is None:
        say("Give every replica the settings in that file.")
    say()
    say("Next:")
    say(f"  1. Install the App on your repositories: {install_url(app)}")
    say("  2. hookstate serve    (restart it if it is running)")
    say("  3. hookstate doctor")
