"""The verdicts on the App's own set-up, from a probe of GitHub."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from urllib.parse import urlsplit

from hookstate.doctor.checks import Check
from hookstate.doctor.probe import DeliveryOutcome, Probe, Webhook
from hookstate.obstacles import WRONG_ADDRESS, fix_for
from hookstate.reports.wording import ago, counted, duration
from hookstate.setup.manifest import ADMINISTRATION_EVENTS, NO_ADDRESS, SUBSCRIBED_EVENTS
from ingest import WEBHOOK_PATH
from reconcile.github import failures
from reconcile.github.failures import GitHubError, Refused, TokenRejected
from store.tables.installations import App

# A JWT is dated a minute back, and is still in use four minutes before it expires.
MOST_AHEAD, MOST_BEHIND, WORRYING_SKEW = 60, 240, 30
# Fewer may be the moment in which a secret was rotated.
RUN_OF_401S = 3

WRONG_CLOCK = "Set the clock first: GitHub refuses a JWT with the wrong time, whatever the key."
WRONG_KEY = (
    "Check that HOOKSTATE_APP_ID and the private key belong to one App on this GitHub, "
    "and that the key is still listed in the App's settings."
)
NO_CREDENTIALS = Check(
    "App key",
    "fail",
    "There are no App credentials, so reconciling is off and no conflict will be found.",
    "Run `hookstate setup`, or set HOOKSTATE_APP_ID and HOOKSTATE_PRIVATE_KEY_FILE.",
)


def app_checks(found: Probe, api_url: str) -> list[Check]:
    the_clock = clock(found.seconds_ahead)
    if isinstance(found.app, GitHubError):
        return _why_not(found.app, api_url, the_clock)
    settings_url = found.app.settings_url.removesuffix("/permissions")
    return [
        Check("App key", "pass", f"GitHub accepts it for {found.app.slug} ({found.app.id})."),
        the_clock,
        events(found.app),
        webhook(found.webhook, settings_url),
        deliveries(found.attempts, found.webhook, settings_url),
    ]


def _why_not(failure: GitHubError, api_url: str, the_clock: Check) -> list[Check]:
    """Why GitHub did not tell who the App is, and what mends it."""
    match failure:
        case TokenRejected() | Refused(reason="credentials"):
            is_clock = isinstance(failure, TokenRejected) or the_clock.status == "fail"
            fix = WRONG_CLOCK if is_clock else WRONG_KEY
            return [Check("App key", "fail", str(failure), fix), the_clock]
        case failures.Unreachable(obstacle=obstacle):
            fix = fix_for(obstacle, api_url)
        case failures.UnexpectedShape() | Refused(reason="not_found"):
            # Every App's key is answered at GET /app, so this is some other address.
            fix = WRONG_ADDRESS
        case Refused():
            fix = "That is GitHub's own reason. Put it right there, then try again."
        case failures.Wait():
            fix = "Try again later; `hookstate status` says until when GitHub is limiting."
        case _:
            fix = "GitHub, or a proxy before it, is failing. Try again later."
    return [Check("GitHub", "fail", f"{api_url}: {failure}", fix)]


def clock(seconds_ahead: float | None) -> Check:
    if seconds_ahead is None:
        return Check("Clock", "warn", "GitHub gave no time to compare it with.")
    if abs(seconds_ahead) < WORRYING_SKEW:
        return Check("Clock", "pass", "It agrees with GitHub's.")
    direction = "ahead of" if seconds_ahead > 0 else "behind"
    return Check(
        "Clock",
        "warn" if -MOST_BEHIND < seconds_ahead < MOST_AHEAD else "fail",
        f"This machine's clock is {duration(abs(seconds_ahead))} {direction} GitHub's.",
        "Turn on time synchronisation, for example with `timedatectl set-ntp true`.",
    )


def events(app: App) -> Check:
    wanted = SUBSCRIBED_EVENTS + (
        ADMINISTRATION_EVENTS if "administration" in app.permissions else ()
    )
    if missing := [event for event in wanted if event not in app.events]:
        return Check(
            "Events",
            "warn",
            f"The App is not subscribed to {', '.join(missing)}, so that news waits for a sweep.",
            f"A manager of the App subscribes at {app.settings_url}",
        )
    return Check("Events", "pass", f"Subscribed to {', '.join(wanted)}.")


def webhook(found: Webhook | GitHubError, settings_url: str) -> Check:
    check = partial(Check, "Webhook URL")
    if isinstance(found, GitHubError):
        return check("warn", f"It could not be read: {found}")
    if not found.url:
        return check(
            "warn",
            "The App has no active webhook, so every change waits for a sweep.",
            f"Activate it at {settings_url} with hookstate's address, or else {NO_ADDRESS}",
        )
    if found.url == NO_ADDRESS:
        return check("pass", "No public address: hookstate follows GitHub's delivery log.")
    url = without_secrets(found.url)
    if not found.secret:
        fix = f"Enter hookstate's webhook secret at {settings_url}"
        return check("warn", f"{url} gets unsigned deliveries, which hookstate refuses.", fix)
    if found.insecure_ssl not in ("0", 0):
        fix = f"Enable SSL verification at {settings_url}"
        return check("warn", f"GitHub does not verify the certificate of {url}", fix)
    if not url.endswith(WEBHOOK_PATH):
        message = f"{url} is not {WEBHOOK_PATH}; what goes elsewhere is fetched from GitHub's log."
        return check("pass", message)
    return check("pass", url)


def deliveries(
    attempts: Sequence[DeliveryOutcome] | GitHubError,
    hook: Webhook | GitHubError,
    settings_url: str,
) -> Check:
    """Only failures that no success has followed count, so that a fix shows at once."""
    check = partial(Check, "Recent deliveries")
    if isinstance(attempts, GitHubError):
        return check("warn", f"GitHub's delivery log could not be read: {attempts}")
    if isinstance(hook, Webhook) and hook.url == NO_ADDRESS:
        return check("pass", "With no public address, GitHub logs each as failed. That is normal.")
    if not attempts:
        return check("skip", "GitHub has logged none lately.")
    failing = list(takewhile(lambda attempt: attempt.has_failed, attempts))
    if not failing:
        failed = sum(attempt.has_failed for attempt in attempts)
        return check("pass", f"The latest arrived; {failed} of the last {len(attempts)} failed.")

    status = failing[0].status_code
    alike = len(list(takewhile(lambda attempt: attempt.status_code == status, failing)))
    message = (
        f"The last {counted(alike, 'delivery', 'deliveries')} failed with "
        f"{status or 'no answer'}, the latest {ago(failing[0].delivered_at)}."
    )
    confirm = f"Redeliver one at {settings_url}/advanced to confirm."
    if status == 401:
        fix = f"The secret differs: make HOOKSTATE_WEBHOOK_SECRET and the App's the same. {confirm}"
        return check("fail" if alike >= RUN_OF_401S else "warn", message, fix)
    fix = f"Check that `hookstate serve` runs, and that the webhook URL reaches it. {confirm}"
    return check("warn", message, fix)


def without_secrets(url: str) -> str:
    """A password, a query or a path other than our own may each be a credential."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "an address that is not a URL"
    path = parts.path if parts.path in ("", "/", WEBHOOK_PATH) else "/…"
    if path == "/…" and parts.path.endswith(WEBHOOK_PATH):
        path += WEBHOOK_PATH
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
