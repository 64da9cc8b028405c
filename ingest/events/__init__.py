"""The events that hookstate has a use for, each with the shape that turns it into facts."""

from ingest.events import installations, protection, pulls, repositories
from ingest.events.payload import Payload

PAYLOAD_TYPES: dict[str, type[Payload]] = {
    "pull_request": pulls.PullRequestEvent,
    "push": pulls.PushEvent,
    "installation": installations.InstallationEvent,
    "installation_repositories": installations.RepositoriesEvent,
    "installation_target": installations.TargetEvent,
    "repository": repositories.RepositoryEvent,
    "repository_ruleset": protection.RulesetEvent,
    "branch_protection_rule": protection.ClassicProtectionEvent,
    "branch_protection_configuration": protection.ClassicProtectionEvent,
}
