"""The closed sets of words that stored state and the API share."""

from collections.abc import Callable
from typing import Literal, get_args

Source = Literal["webhook", "reconcile"]
Permissions = dict[str, str]

InstallationStatus = Literal["active", "suspended", "deleted"]
PullState = Literal["open", "closed", "merged"]
Mergeability = Literal["mergeable", "conflicting", "unknown"]
EndReason = Literal["head_moved", "resolved", "retargeted", "closed", "merged", "access_lost"]
TriggerFilter = Literal["live", "ended", "all"]

Requirement = Literal["required", "not_required", "unknown"]
RequirementReason = Literal[
    "ruleset",
    "classic",
    "no_rule",
    "plan_unavailable",
    "classic_unreadable",
    "empty_repository",
    "not_checked",
]
AccessStatus = Literal["pass", "warn", "fail"]

DeliveryStatus = Literal["applied", "ignored", "failed"]
DeliveryRoute = Literal["webhook", "delivery_log"]

JobName = Literal["installations", "protection", "pulls", "deliveries"]
RunStatus = Literal["queued", "running", "succeeded", "failed"]

KeyPermission = Literal[
    "git.read", "conflicts.claim", "reconcile.run", "metrics.read", "factories.manage"
]

EventType = Literal[
    "pull_request.opened",
    "pull_request.head_moved",
    "pull_request.retargeted",
    "pull_request.edited",
    "pull_request.closed",
    "pull_request.reopened",
    "conflict.detected",
    "conflict.ended",
    "conflict.released",
    "installation.created",
    "installation.permissions_changed",
    "installation.renamed",
    "installation.suspended",
    "installation.unsuspended",
    "installation.deleted",
    "repository.added",
    "repository.renamed",
    "repository.default_branch_changed",
    "repository.archived",
    "repository.unarchived",
    "repository.removed",
    "ruleset.created",
    "ruleset.edited",
    "ruleset.withdrawn",
    "ruleset.deleted",
    "protection.changed",
    "file.changed",
    "factory.changed",
]

JOB_NAMES: tuple[JobName, ...] = get_args(JobName)
KEY_PERMISSIONS: tuple[KeyPermission, ...] = get_args(KeyPermission)
DEFAULT_FACTORY = "default"

# Stored times are Unix seconds.
HOUR, DAY = 3600, 86_400
type Clock = Callable[[], float]


class Priority:
    """Who gets GitHub's quota first. Plain integers, because work rows store them."""

    VERIFY = -1
    CONFLICTS = 0
    REQUESTED = 1
    SWEEP = 2
    DAILY = 3
