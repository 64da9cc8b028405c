"""What `hookstate setup` asks GitHub to register, and where it asks."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from hookstate.errors import Mistake
from hookstate.permissions import covers
from hookstate.settings import parsers
from ingest import WEBHOOK_PATH

LEAST_PERMISSIONS = {
    "actions": "read",
    "contents": "read",
    "metadata": "read",
    "pull_requests": "read",
}
# The installation events are absent: every App gets them, and a manifest naming one is refused.
SUBSCRIBED_EVENTS = ("pull_request", "push", "repository")
ADMINISTRATION_EVENTS = (
    "branch_protection_configuration",
    "branch_protection_rule",
    "repository_ruleset",
)

# An App with no active webhook has no delivery log to follow, so one without a public address
# still needs a URL. Nobody can register a .invalid name, so private payloads reach no stranger.
NO_ADDRESS = f"https://hookstate.invalid{WEBHOOK_PATH}"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The App to register."""

    api_url: str
    organization: str | None
    name: str
    webhook_url: str
    required_permissions: Mapping[str, str]
    administration: bool
    public: bool

    @property
    def permissions(self) -> dict[str, str]:
        own = LEAST_PERMISSIONS | ({"administration": "read"} if self.administration else {})
        return own | {
            name: level
            for name, level in self.required_permissions.items()
            if not covers(own.get(name), level)
        }

    @property
    def events(self) -> list[str]:
        return sorted(SUBSCRIBED_EVENTS + (ADMINISTRATION_EVENTS if self.administration else ()))

    @property
    def apps_url(self) -> str:
        """The page on GitHub that lists the owner's Apps."""
        owner = f"/organizations/{self.organization}" if self.organization else ""
        return f"{web_address(self.api_url)}{owner}/settings/apps"

    def manifest(self, redirect_url: str) -> dict[str, object]:
        return {
            "name": self.name,
            "url": f"{web_address(self.api_url)}/{self.organization or ''}",
            "description": "Tracks merge conflicts, App permissions and branch protection.",
            "public": self.public,
            "redirect_url": redirect_url,
            "hook_attributes": {"url": self.webhook_url, "active": True},
            "default_permissions": self.permissions,
            "default_events": self.events,
        }


def web_address(api_url: str) -> str:
    """The website of the GitHub whose REST API is at `api_url`."""
    if _is_hosted_by_github(api_url):
        return api_url.replace("://api.", "://", 1)
    return api_url.removesuffix("/api/v3")


def checked_organization(text: str) -> str:
    login = text.strip().removeprefix("@")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", login):
        raise Mistake("--org is not an organization's login; give the NAME in github.com/NAME")
    return login


def checked_webhook_url(text: str, api_url: str) -> str:
    """The address to deliver to. A bare origin gets hookstate's webhook path."""
    try:
        url = urlsplit(parsers.web_url(text.strip()))
    except ValueError as error:
        raise Mistake(f"--webhook-url: {error}") from None
    if _is_hosted_by_github(api_url) and _is_private(url.hostname or ""):
        raise Mistake(
            f"--webhook-url: GitHub cannot reach {url.hostname}; give a public address, "
            "or leave the option out and hookstate will follow GitHub's delivery log"
        )
    return (url if url.path.strip("/") else url._replace(path=WEBHOOK_PATH)).geturl()


def _is_hosted_by_github(api_url: str) -> bool:
    return bool(re.fullmatch(r"https://api\.(github|[\w-]+\.ghe)\.com", api_url))


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
