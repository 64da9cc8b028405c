"""Stored things as gateways see them, in responses and in the data of events."""

from datetime import UTC, datetime
from typing import Any, Literal, overload

from msgspec import Raw, Struct

from store.tables import (
    Delivery,
    Event,
    HeadMove,
    Installation,
    Protection,
    Pull,
    Repository,
    Ruleset,
    Run,
    RunError,
    Trigger,
)
from store.vocabulary import (
    DeliveryRoute,
    DeliveryStatus,
    EndReason,
    EventType,
    InstallationStatus,
    JobName,
    Mergeability,
    Permissions,
    PullState,
    Requirement,
    RequirementReason,
    RunStatus,
    Source,
)


class View(Struct, rename="camel"):
    pass


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class TriggerView(View):
    id: str
    kind: Literal["merge_conflict"]
    state: Literal["live", "ended"]
    repository: str
    repository_id: int
    installation_id: int
    pull_request: int
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str | None
    from_fork: bool
    draft: bool
    detected_at: datetime
    checked_at: datetime
    ended_at: datetime | None
    end_reason: EndReason | None


def trigger_view(trigger: Trigger, repository: str) -> TriggerView:
    return TriggerView(
        id=trigger.id,
        kind="merge_conflict",
        state="live" if trigger.ended_at is None else "ended",
        repository=repository,
        repository_id=trigger.repository_id,
        installation_id=trigger.installation_id,
        pull_request=trigger.number,
        head_ref=trigger.head_ref,
        head_sha=trigger.head_sha,
        base_ref=trigger.base_ref,
        base_sha=trigger.base_sha,
        from_fork=trigger.from_fork,
        draft=trigger.draft,
        detected_at=moment(trigger.detected_at),
        checked_at=moment(trigger.checked_at),
        ended_at=moment(trigger.ended_at),
        end_reason=trigger.end_reason,
    )


class PullView(View):
    repository: str
    repository_id: int
    number: int
    state: PullState
    head_ref: str
    head_sha: str
    base_ref: str
    from_fork: bool
    draft: bool
    mergeability: Mergeability
    conflict_trigger_id: str | None
    checked_at: datetime | None
    last_error: str | None


def pull_view(pull: Pull, repository: str) -> PullView:
    return PullView(
        repository=repository,
        repository_id=pull.repository_id,
        number=pull.number,
        state=pull.state,
        head_ref=pull.head_ref,
        head_sha=pull.head_sha,
        base_ref=pull.base_ref,
        from_fork=pull.from_fork,
        draft=pull.draft,
        mergeability=pull.mergeability,
        conflict_trigger_id=pull.trigger_id,
        checked_at=moment(pull.checked_at),
        last_error=pull.last_error,
    )


class HeadMoveView(View):
    before: str
    after: str
    at: datetime
    source: Source


def head_move_view(move: HeadMove) -> HeadMoveView:
    return HeadMoveView(move.before, move.after, moment(move.at), move.source)


class InstallationView(View):
    id: int
    account: str
    status: InstallationStatus
    permissions: Permissions
    settings_url: str | None
    checked_at: datetime | None
    last_error: str | None


def installation_view(installation: Installation) -> InstallationView:
    return InstallationView(
        id=installation.id,
        account=installation.account,
        status=installation.status,
        permissions=installation.permissions or {},
        settings_url=installation.settings_url,
        checked_at=moment(installation.checked_at),
        last_error=installation.last_error,
    )


class RepositoryView(View):
    repository: str
    repository_id: int
    installation_id: int | None
    default_branch: str | None


def repository_view(repository: Repository) -> RepositoryView:
    return RepositoryView(
        repository.name, repository.id, repository.installation_id, repository.default_branch
    )


class ProtectionView(View):
    pull_request: Requirement
    reason: RequirementReason
    required_approvals: int | None
    app_can_bypass: bool | None
    open_environments: list[str] | None
    checked_at: datetime | None
    last_error: str | None


def protection_view(protection: Protection) -> ProtectionView:
    return ProtectionView(
        pull_request=protection.pull_request,
        reason=protection.reason,
        required_approvals=protection.required_approvals,
        app_can_bypass=protection.app_can_bypass,
        open_environments=protection.open_environments,
        checked_at=moment(protection.checked_at),
        last_error=protection.last_error,
    )


class RulesetView(View):
    id: int
    name: str
    enforcement: str
    repository_id: int | None


def ruleset_view(ruleset: Ruleset) -> RulesetView:
    return RulesetView(ruleset.id, ruleset.name, ruleset.enforcement, ruleset.repository_id)


class FactoryView(View):
    name: str
    links: list[str]
    resolve_conflicts: bool


class RunCounts(View):
    total: int
    done: int
    failed: int


class RunView(View):
    id: str
    job: JobName
    status: RunStatus
    installation_id: int | None
    repository: str | None
    counts: RunCounts
    errors: list[RunError]
    created_at: datetime
    waiting_until: datetime | None
    finished_at: datetime | None


def run_view(run: Run) -> RunView:
    return RunView(
        id=run.id,
        job=run.job,
        status=run.status,
        installation_id=run.installation_id,
        repository=run.repository,
        counts=RunCounts(run.total, run.done, run.failed),
        errors=run.errors,
        created_at=moment(run.created_at),
        waiting_until=moment(run.waiting_until),
        finished_at=moment(run.finished_at),
    )


class DeliveryView(View):
    id: str
    event: str
    action: str | None
    received_at: datetime
    route: DeliveryRoute
    status: DeliveryStatus
    error: str | None
    installation_id: int | None
    repository_id: int | None
    pull_request: int | None


def delivery_view(delivery: Delivery) -> DeliveryView:
    return DeliveryView(
        id=delivery.id,
        event=delivery.event,
        action=delivery.action,
        received_at=moment(delivery.received_at),
        route=delivery.route,
        status=delivery.status,
        error=delivery.error,
        installation_id=delivery.installation_id,
        repository_id=delivery.repository_id,
        pull_request=delivery.number,
    )


class EventView(View):
    id: str
    type: EventType
    at: datetime
    source: Source
    delivery_id: str | None
    installation_id: int | None
    repository: str | None
    repository_id: int | None
    data: Any


def event_view(event: Event) -> EventView:
    return EventView(
        id=str(event.id),
        type=event.type,
        at=moment(event.at),
        source=event.source,
        delivery_id=event.delivery_id,
        installation_id=event.installation_id,
        repository=event.repository,
        repository_id=event.repository_id,
        data=Raw(event.data),
    )
