"""What a delivery or a read of GitHub tells us. `store.apply` is the one path that stores them."""

from msgspec import Struct

from store.tables import App, Belief
from store.vocabulary import (
    InstallationStatus,
    Mergeability,
    Permissions,
    PullState,
    Requirement,
    RequirementReason,
    WorkKind,
)


class Fact(Struct, frozen=True):
    pass


class LookAgain(Fact, frozen=True):
    """Something may have changed, and only a read can tell what."""

    kind: WorkKind
    subject: int


class ReadFailed(Fact, frozen=True):
    kind: WorkKind
    subject: int
    error: str


# The App and its installations


class AppRead(Fact, frozen=True):
    app: App


class InstallationSeen(Fact, frozen=True):
    """From a read, the whole truth. From a delivery, it only introduces a new installation."""

    id: int
    account_id: int
    account: str
    status: InstallationStatus
    permissions: Permissions
    settings_url: str | None
    app_id: int | None


class PermissionsAccepted(Fact, frozen=True):
    installation: InstallationSeen


class StatusChanged(Fact, frozen=True):
    installation_id: int
    status: InstallationStatus


class AccountRenamed(Fact, frozen=True):
    installation_id: int
    account: str


# Repositories


class RepositoryDetails(Struct, frozen=True):
    id: int
    node_id: str
    name: str
    owner_id: int
    installation_id: int | None
    default_branch: str | None


class RepositoryMentioned(Fact, frozen=True):
    """Named in passing, perhaps by old news: it introduces a repository, but changes none."""

    repository: RepositoryDetails


class RepositoryEdited(Fact, frozen=True):
    """Its name and default branch are these. Says nothing of who holds it."""

    repository: RepositoryDetails


class RepositoryHeld(Fact, frozen=True):
    """This installation holds it, with this owner, name and default branch."""

    repository: RepositoryDetails


class RepositoryRemoved(Fact, frozen=True):
    repository_id: int
    # None: gone, whoever held it.
    installation_id: int | None


# Pull requests


class PullDetails(Struct, frozen=True):
    number: int
    node_id: str
    state: PullState
    head_ref: str
    head_sha: str
    base_ref: str
    from_fork: bool
    draft: bool
    updated_at: float


class PullDelivered(Fact, frozen=True):
    repository_id: int
    pull: PullDetails
    # The earlier head, where the delivery announces a move.
    moved_from: str | None = None


class Judgement(Struct, frozen=True):
    belief: Belief
    mergeability: Mergeability
    ask_again_in: float | None


class PullRead(Fact, frozen=True):
    """The only fact that can open a trigger."""

    repository_id: int
    pull: PullDetails
    base_sha: str | None
    judgement: Judgement


class PullUnreadable(Fact, frozen=True):
    repository_id: int
    number: int
    error: str


class PullUnlisted(Fact, frozen=True):
    """Stored as open, but absent from GitHub's listing of open pull requests."""

    repository_id: int
    number: int


class ChecksDone(Fact, frozen=True):
    """One pass of conflict checks is over. Pull requests that are due later need another."""

    repository_id: int


class BranchPushed(Fact, frozen=True):
    repository_id: int
    branch: str
    sha: str | None


# Protection


class RulesetSeen(Fact, frozen=True):
    id: int
    installation_id: int | None
    # The repository that it was seen on, and whether that repository defines it.
    repository_id: int | None
    inherited: bool
    name: str
    enforcement: str
    updated_at: float | None
    edited: bool = False
    deleted: bool = False


class RulesetUnlisted(Fact, frozen=True):
    """A direct read confirms that the ruleset no longer reaches this repository."""

    ruleset_id: int
    repository_id: int


class ProtectionRulesChanged(Fact, frozen=True):
    installation_id: int | None
    # None: any of the installation's repositories may be affected.
    repository_id: int | None


class Verdict(Struct, frozen=True):
    pull_request: Requirement
    reason: RequirementReason
    required_approvals: int | None = None


class DefaultBranchRead(Fact, frozen=True):
    repository_id: int
    branch: str | None


class ProtectionRead(Fact, frozen=True):
    repository_id: int
    branch: str | None
    verdict: Verdict
    required_by: dict[int, float]


class BypassRead(Fact, frozen=True):
    repository_id: int
    required_by: dict[int, float]
    app_can_bypass: bool | None


class EnvironmentsRead(Fact, frozen=True):
    repository_id: int
    open_environments: list[str] | None


# The delivery log


class LogFollowed(Fact, frozen=True):
    delivered_at: float
    caught_up: bool


class LogHeldUp(Fact, frozen=True):
    """The next payload could not be fetched."""


class DeliveriesLost(Fact, frozen=True):
    """Some deliveries are beyond recovery, so only a full sweep can tell what they said."""
