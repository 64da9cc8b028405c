"""Triggers, pull requests and head moves as gateways see them."""

from datetime import datetime
from typing import Literal

from store.tables.pulls import Claim, HeadMove, Pull, Trigger
from store.views import View, moment
from store.vocabulary import EndReason, Mergeability, PullState, Source


class ClaimView(View):
    # None unless it is the reader's own factory that holds the claim.
    holder: str | None
    expires_at: datetime
    attempt: int


class TriggerView(View):
    id: str
    kind: Literal["merge_conflict"]
    state: Literal["live", "ended"]
    repository: str
    repository_id: int
    installation_id: int
    pull_request: int
    author: str | None
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str | None
    merge_base_sha: str | None
    conflicting_files: list[str]
    conflicting_files_complete: bool
    from_fork: bool
    draft: bool
    detected_at: datetime
    checked_at: datetime
    ended_at: datetime | None
    end_reason: EndReason | None
    claim: ClaimView | None
    attempts: int


def trigger_view(
    trigger: Trigger,
    repository: str,
    claim: Claim | None = None,
    *,
    factory: str | None = None,
    now: float = 0,
) -> TriggerView:
    """As `factory` sees it at `now`. An event names no factory, as many may read it."""
    merge, held = trigger.merge, None
    if claim and claim.is_held(now):
        holder = claim.holder if claim.factory == factory else None
        held = ClaimView(holder, moment(claim.expires_at), claim.attempt)
    return TriggerView(
        id=trigger.id,
        kind="merge_conflict",
        state="live" if trigger.ended_at is None else "ended",
        repository=repository,
        repository_id=trigger.repository_id,
        installation_id=trigger.installation_id,
        pull_request=trigger.number,
        author=trigger.author,
        head_ref=trigger.head_ref,
        head_sha=trigger.head_sha,
        base_ref=trigger.base_ref,
        base_sha=trigger.base_sha,
        merge_base_sha=merge.merge_base_sha if merge else None,
        conflicting_files=merge.conflicting_files if merge else [],
        conflicting_files_complete=merge.is_complete if merge else False,
        from_fork=trigger.from_fork,
        draft=trigger.draft,
        detected_at=moment(trigger.detected_at),
        checked_at=moment(trigger.checked_at),
        ended_at=moment(trigger.ended_at),
        end_reason=trigger.end_reason,
        claim=held,
        attempts=claim.attempt if claim else 0,
    )


class PullView(View):
    repository: str
    repository_id: int
    number: int
    author: str | None
    state: PullState
    head_ref: str
    head_sha: str
    base_ref: str
    from_fork: bool
    draft: bool
    mergeability: Mergeability
    disputed: bool
    recheck_pending: bool
    conflict_trigger_id: str | None
    checked_at: datetime | None
    last_error: str | None


def pull_view(pull: Pull, repository: str, *, base_was_pushed: bool = False) -> PullView:
    is_unsettled = base_was_pushed or pull.check_due_at or pull.last_error
    return PullView(
        repository=repository,
        repository_id=pull.repository_id,
        number=pull.number,
        author=pull.author,
        state=pull.state,
        head_ref=pull.head_ref,
        head_sha=pull.head_sha,
        base_ref=pull.base_ref,
        from_fork=pull.from_fork,
        draft=pull.draft,
        mergeability=pull.mergeability,
        disputed=pull.disputed,
        recheck_pending=pull.state == "open" and bool(is_unsettled),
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
