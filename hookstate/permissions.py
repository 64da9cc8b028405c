"""GitHub App permissions: their names, the order of their levels, and how they are written."""

from collections.abc import Mapping
from difflib import get_close_matches

LEVELS = ("read", "write", "admin")
_AT_LEAST = {level: LEVELS[rank:] for rank, level in enumerate(LEVELS)}

BUILD_PERMISSIONS = {
    "actions": "read",
    "checks": "read",
    "contents": "write",
    "issues": "write",
    "metadata": "read",
    "pull_requests": "write",
    "statuses": "read",
}

PERMISSION_NAMES = frozenset(
    {
        "actions",
        "administration",
        "artifact_metadata",
        "attestations",
        "checks",
        "code_quality",
        "codespaces",
        "contents",
        "custom_properties_for_organizations",
        "dependabot_secrets",
        "deployments",
        "discussions",
        "email_addresses",
        "enterprise_custom_properties_for_organizations",
        "environments",
        "followers",
        "git_ssh_keys",
        "gpg_keys",
        "interaction_limits",
        "issues",
        "members",
        "merge_queues",
        "metadata",
        "organization_administration",
        "organization_announcement_banners",
        "organization_copilot_agent_settings",
        "organization_copilot_seat_management",
        "organization_custom_org_roles",
        "organization_custom_properties",
        "organization_custom_roles",
        "organization_events",
        "organization_external_properties_for_repos",
        "organization_hooks",
        "organization_packages",
        "organization_personal_access_token_requests",
        "organization_personal_access_tokens",
        "organization_plan",
        "organization_projects",
        "organization_secrets",
        "organization_self_hosted_runners",
        "organization_user_blocking",
        "packages",
        "pages",
        "profile",
        "pull_requests",
        "repository_custom_properties",
        "repository_hooks",
        "repository_projects",
        "secret_scanning_alerts",
        "secrets",
        "security_events",
        "single_file",
        "starring",
        "statuses",
        "vulnerability_alerts",
        "workflows",
    }
)


def covers(granted: str | None, required: str) -> bool:
    """Whether `granted` is at least `required`. A level that GitHub adds later covers nothing."""
    return granted in _AT_LEAST[required]


def parse_permissions(text: str) -> dict[str, str]:
    """Read `contents:write,checks:read`. Raises ValueError naming the entry at fault."""
    permissions: dict[str, str] = {}
    for entry in filter(str.strip, text.lower().split(",")):
        name, level = _parse_entry(entry)
        if not covers(permissions.get(name), level):
            permissions[name] = level
    if not permissions:
        raise ValueError("no permission is named; write them as contents:write,checks:read")
    return permissions


def format_permissions(permissions: Mapping[str, str]) -> str:
    return ",".join(f"{name}:{level}" for name, level in sorted(permissions.items()))


def _parse_entry(entry: str) -> tuple[str, str]:
    name, _, level = (part.strip() for part in entry.partition(":"))
    if name not in PERMISSION_NAMES:
        nearest = get_close_matches(name, PERMISSION_NAMES, n=1)
        fix = (
            f"did you mean {nearest[0]}?" if nearest else "write them as contents:write,checks:read"
        )
        raise ValueError(f"{_brief(name)} is not a GitHub App permission; {fix}")
    if not level:
        raise ValueError(f"{name} has no level; write {name}:read or {name}:write")
    if level not in LEVELS:
        raise ValueError(
            f"{_brief(level)} is not a level for {name}; "
            "use read, write or admin, with commas between permissions"
        )
    return name, level


def _brief(word: str) -> str:
    # Anything longer than GitHub's longest name is a stray paste, and may be a secret.
    return repr(word) if len(word) <= 50 else "a very long word"
