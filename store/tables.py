"""Every table. Times are Unix seconds, and a `revision` is the ledger's serial at a change.

Changing a table needs a migration in `store/migrations/versions`; a test compares the two.
"""

from msgspec import Struct
from sqlalchemy import Index, String, text
from sqlmodel import Field

from store.records import JsonText, Table, record
from store.vocabulary import (
    DeliveryRoute,
    DeliveryStatus,
    EndReason,
    EventType,
    InstallationStatus,
    JobName,
    KeyPermission,
    Mergeability,
    Permissions,
    PullState,
    Requirement,
    RequirementReason,
    RunStatus,
    Source,
    WorkKind,
)

# SQLite keeps such a table in its key's own tree: one page to write instead of two.
CLUSTERED = {"sqlite_with_rowid": False}
# The key in tables that hold a single row.
ONLY_ROW = 1


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)


# What GitHub has


@record
class App(Table, table=True):
    __tablename__ = "app"

    id: int = Field(primary_key=True)
    slug: str
    settings_url: str
    permissions: Permissions = Field(sa_type=JsonText)
    events: list[str] = Field(sa_type=JsonText)
    bot_id: int | None
    checked_at: float


@record
class Installation(Table, table=True):
    __tablename__ = "installations"
    __table_args__ = (Index("installations_by_account", "account_id"),)

    id: int = Field(primary_key=True)
    account_id: int
    account: str
    status: InstallationStatus = Field(default="active", sa_type=String)
    # These three are None while only a repository's delivery has named the installation.
    app_id: int | None = None
    permissions: Permissions | None = Field(default=None, sa_type=JsonText)
    settings_url: str | None = None
    # Tokens minted under an earlier epoch may lack permissions, so no process uses them.
    token_epoch: int = 0
    revision: int = 0
    changed_at: float = 0
    checked_at: float | None = None
    last_error: str | None = None


@record
class Repository(Table, table=True):
    __tablename__ = "repositories"
    __table_args__ = (
        Index("repositories_by_name", "name_key", "id"),
        Index("repositories_by_installation", "installation_id"),
        Index("repositories_by_owner", "owner_id"),
    )

    id: int = Field(primary_key=True)
    node_id: str
    name: str
    name_key: str
    owner_id: int
    installation_id: int | None
    default_branch: str | None
    removed: bool = False
    revision: int = 0
    changed_at: float = 0


@record
class Protection(Table, table=True):
    __tablename__ = "protections"

    repository_id: int = Field(primary_key=True)
    pull_request: Requirement = Field(default="unknown", sa_type=String)
    reason: RequirementReason = Field(default="not_checked", sa_type=String)
    required_approvals: int | None = None
    # The rulesets that require the pull request, each with its time of last edit.
    required_by: dict[int, float] = Field(default={}, sa_type=JsonText)
    app_can_bypass: bool | None = None
    open_environments: list[str] | None = Field(default=None, sa_type=JsonText)
    checked_at: float | None = None
    bypass_checked_at: float = 0
    environments_checked_at: float = 0
    last_error: str | None = None


@record
class Ruleset(Table, table=True):
    __tablename__ = "rulesets"

    id: int = Field(primary_key=True)
    name: str
    enforcement: str
    # None for a ruleset of an organization or an enterprise.
    repository_id: int | None
    updated_at: float
    deleted: bool
    learned_from: Source = Field(sa_type=String)
    changed_at: float


@record
class RulesetUse(Table, table=True):
    __tablename__ = "ruleset_uses"
    __table_args__ = (Index("ruleset_uses_by_ruleset", "ruleset_id"), CLUSTERED)

    repository_id: int = Field(primary_key=True)
    ruleset_id: int = Field(primary_key=True)


@record
class BaseBranch(Table, table=True):
    """A branch that a pull request has targeted, and the last push delivered for it."""

    __tablename__ = "base_branches"
    __table_args__ = CLUSTERED

    repository_id: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    pushed_sha: str | None = None
    revision: int = 0


class Belief(Struct, frozen=True, omit_defaults=True):
    """What has been heard about one head on one base branch. `reconcile.belief` weighs it."""

    believed: Mergeability = "unknown"
    provisional: Mergeability = "unknown"
    provisional_since: float = 0
    saw_unknown: bool = False
    base_moved: bool = False
    asks: int = 0


# Rare, so that a head move touches no index of due times.
CLOSED_AND_DUE = "state != 'open' AND check_due_at IS NOT NULL"


@record
class Pull(Table, table=True):
    __tablename__ = "pulls"
    __table_args__ = (
        Index("pulls_by_state", "repository_id", "state", "number"),
        partial_index("closed_pulls_due", "repository_id", "check_due_at", where=CLOSED_AND_DUE),
        CLUSTERED,
    )

    repository_id: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    node_id: str
    state: PullState = Field(sa_type=String)
    head_ref: str
    head_sha: str
    base_ref: str
    from_fork: bool
    draft: bool
    updated_at: float
    revision: int = 0
    last_move_id: int | None = None
    previous_head_sha: str | None = None
    head_moved_at: float = 0
    # When two accounts of one second last disagreed.
    disputed_at: float = 0
    # The base's tip at the last read, and the ledger's serial when that read began.
    base_sha: str | None = None
    base_revision: int = 0
    mergeability: Mergeability = Field(default="unknown", sa_type=String)
    belief: Belief | None = Field(default=None, sa_type=JsonText)
    trigger_id: str | None = None
    check_due_at: float | None = None
    checked_at: float | None = None
    failures: int = 0
    last_error: str | None = None


@record
class HeadMove(Table, table=True):
    """A pull request's moves form a chain from its `last_move_id`, in the order recorded.

    So the table only grows at its end. An index by pull request would cost a tenth of ingest.
    """

    __tablename__ = "head_moves"

    id: int = Field(primary_key=True)
    earlier_id: int | None
    repository_id: int
    number: int
    at: float
    before: str
    after: str
    source: Source = Field(sa_type=String)
    # Worked out from two differing heads, rather than announced by GitHub.
    inferred: bool


@record
class Trigger(Table, table=True):
    __tablename__ = "triggers"
    __table_args__ = (
        partial_index(
            "one_live_trigger", "repository_id", "number", where="ended_at IS NULL", unique=True
        ),
        partial_index("live_triggers", "serial", where="ended_at IS NULL"),
        Index("triggers_in_order", "serial", unique=True),
        # With all that a list is filtered by, so that only the rows of its page are read.
        Index("triggers_by_repository", "repository_id", "serial", "number", "ended_at"),
    )

    id: str = Field(primary_key=True)
    serial: int
    repository_id: int
    installation_id: int
    number: int
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str | None
    from_fork: bool
    draft: bool
    detected_at: float
    checked_at: float
    ended_at: float | None = None
    end_reason: EndReason | None = Field(default=None, sa_type=String)


# What happened


@record
class Ledger(Table, table=True):
    """The one row of counters. The write lock guards it, so its order is commit order."""

    __tablename__ = "ledger"

    id: int = Field(primary_key=True)
    serial: int
    last_event: int
    pruned_through: int
    # Feed positions that a restore skipped, as (last kept, first after).
    skipped: list[tuple[int, int]] = Field(sa_type=JsonText)


@record
class Delivery(Table, table=True):
    __tablename__ = "deliveries"
    __table_args__ = (
        # Filters search this one index, which only grows at its end. One of their own would
        # cost each delivery a page.
        Index("deliveries_in_order", "received_at", "repository_id", "number", "event"),
        partial_index("failed_deliveries", "received_at", where="error IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    event: str
    received_at: float
    route: DeliveryRoute = Field(sa_type=String)
    status: DeliveryStatus = Field(default="ignored", sa_type=String)
    action: str | None = None
    installation_id: int | None = None
    repository_id: int | None = None
    number: int | None = None
    error: str | None = None
    # Where its payload lies in that bundle, once unpacked.
    bundle_id: int = 0
    payload_start: int = 0
    payload_end: int = 0


@record
class Bundle(Table, table=True):
    """The payloads of one commit, end to end and compressed."""

    __tablename__ = "bundles"

    id: int = Field(primary_key=True)
    at: float
    packed: bytes


@record
class Event(Table, table=True):
    __tablename__ = "events"
    __table_args__ = (
        Index("events_by_type", "type", "id"),
        Index("events_by_repository", "repository_id", "type", "id"),
        Index("events_by_account", "account_id", "type", "id"),
    )

    id: int = Field(primary_key=True)
    type: EventType = Field(sa_type=String)
    at: float
    source: Source = Field(sa_type=String)
    delivery_id: str | None
    data: str
    account_id: int | None = None
    installation_id: int | None = None
    repository_id: int | None = None
    repository: str | None = None
    factory: str | None = None


# What is left to do


@record
class Work(Table, table=True):
    """Something to look at. `subject` is a repository's id, an installation's, or 0 for the App."""

    __tablename__ = "work"
    __table_args__ = (Index("work_by_turn", "priority", "due_at"), CLUSTERED)

    kind: WorkKind = Field(primary_key=True, sa_type=String)
    subject: int = Field(primary_key=True)
    installation_id: int
    priority: int
    # While leased, this is when the lease runs out, and new requests collect in `again_at`.
    due_at: float
    lease: str | None = None
    again_at: float | None = None
    rest_until: float = 0
    streak: int = 0
    failures: int = 0
    last_error: str | None = None


class RunError(Struct, rename="camel"):
    installation_id: int | None
    repository: str | None
    message: str


@record
class Run(Table, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        Index("runs_in_order", "serial"),
        Index("runs_by_factory", "factory", "serial"),
    )

    id: str = Field(primary_key=True)
    serial: int
    job: JobName = Field(sa_type=String)
    factory: str
    installation_id: int | None
    repository: str | None
    created_at: float
    status: RunStatus = Field(default="queued", sa_type=String)
    total: int = 0
    done: int = 0
    failed: int = 0
    errors: list[RunError] = Field(default=[], sa_type=JsonText)
    waiting_until: float | None = None
    finished_at: float | None = None


@record
class RunItem(Table, table=True):
    """Work that a run still waits for. Only a read begun after `serial` counts."""

    __tablename__ = "run_items"
    __table_args__ = CLUSTERED

    kind: WorkKind = Field(primary_key=True, sa_type=String)
    subject: int = Field(primary_key=True)
    run_id: str = Field(primary_key=True)
    serial: int


@record
class Job(Table, table=True):
    """How the full sweeps of one job have gone."""

    __tablename__ = "jobs"

    name: JobName = Field(primary_key=True, sa_type=String)
    started_at: float | None = None
    finished_at: float | None = None
    succeeded_at: float | None = None
    last_error: str | None = None


@record
class Watermark(Table, table=True):
    """How far GitHub's delivery log has been applied."""

    __tablename__ = "watermark"

    id: int = Field(primary_key=True)
    delivered_at: float
    caught_up_at: float
    gap_found_at: float | None = None
    passes_held_up: int = 0


@record
class Quota(Table, table=True):
    __tablename__ = "quotas"

    installation_id: int = Field(primary_key=True)
    resource: str = Field(primary_key=True)
    limit: int = 0
    remaining: int = 0
    reset_at: float = 0
    blocked_until: float = 0


# Who may ask


@record
class Factory(Table, table=True):
    __tablename__ = "factories"

    name: str = Field(primary_key=True)
    resolve_conflicts: bool = False
    window_ends_at: float = 0
    window_requests: int = 0


@record
class Link(Table, table=True):
    """An account or a repository of a factory. The name binds it once; then only the id counts."""

    __tablename__ = "links"
    __table_args__ = (
        Index("links_by_name", "name_key"),
        Index("links_by_account", "account_id", "factory"),
        Index("links_by_repository", "repository_id", "factory"),
        CLUSTERED,
    )

    factory: str = Field(primary_key=True)
    name_key: str = Field(primary_key=True)
    name: str
    account_id: int | None = None
    repository_id: int | None = None


@record
class Key(Table, table=True):
    __tablename__ = "keys"
    __table_args__ = (Index("keys_by_hash", "hash", unique=True),)

    id: str = Field(primary_key=True)
    name: str
    factory: str
    permissions: list[KeyPermission] = Field(sa_type=JsonText)
    hash: str
    created_at: float
    revoked_at: float | None = None
