"""Triggers, pull requests and head moves as gateways see them."""

from datetime import datetime
from typing import Literal

from store.tables.pulls import HeadMove, Pull, Trigger
from store.views import View, moment
from store.vocabulary import (
    EndReason,
    Mergeability,
    PullState,
    Source,
)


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
