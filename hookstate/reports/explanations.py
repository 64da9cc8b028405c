"""What the store holds about one repository or one pull request, gathered for telling."""

import json
from datetime import datetime
from typing import Literal

from hookstate.reports.access import AccessReport, report
from hookstate.reports.reasons import Reason, caveats, reason_for
from hookstate.reports.wording import gist, spoken
from hookstate.settings import Settings
from store import deliveries
from store.apply.pull_order import pushed_since_read
from store.db.reader import Reader
from store.queries import access, events, operations, pulls, repositories, triggers
from store.tables.deliveries import Delivery
from store.tables.feed import Event
from store.tables.pulls import BaseBranch
from store.views import View, moment
from store.views.pulls import HeadMoveView, PullView, TriggerView, head_move_view, pull_view
from store.vocabulary import DEFAULT_FACTORY, Permissions

PULLS_SHOWN, STEPS_SHOWN = 50, 30
# The feed has no index by pull request, so its events are picked from the repository's latest.
EVENTS_SEARCHED = 2000


class Step(View):
    at: datetime
    kind: Literal["delivery", "event", "read"]
    what: str
    detail: str
    delivery_id: str | None = None


class RepositoryExplanation(View):
    access: AccessReport
    open_pull_requests: int
    # The first PULLS_SHOWN of them.
    pull_requests: list[PullView]
    timeline: list[Step]


class PullExplanation(View):
    pull_request: PullView
    reason: Reason
    notes: list[str]
    triggers: list[TriggerView]
    head_moves: list[HeadMoveView]
    timeline: list[Step]


def of_repository(
    db: Reader, factory: str, name: str, required: Permissions
) -> RepositoryExplanation:
    with db.snapshot():
        state = access.one(db, factory, name)
        access_report = report(state, required, repositories.app(db))
        if state.repository is None:
            return RepositoryExplanation(access_report, 0, [], [])
        repository_id = state.repository.id
        steps = [*map(_event_step, events.latest(db, factory, STEPS_SHOWN, repository_id))]
        # Deliveries have no scope: those from before a transfer were the former owner's.
        if factory == DEFAULT_FACTORY:
            received = deliveries.latest(db, STEPS_SHOWN, repository_id=repository_id)
            steps += map(_delivery_step, received)
        return RepositoryExplanation(
            access=access_report,
            open_pull_requests=operations.count_open_pulls(db, repository_id),
            pull_requests=pulls.open_page(db, factory, name, 0, PULLS_SHOWN),
            timeline=_timeline(steps),
        )


def of_pull(db: Reader, name: str, number: int, settings: Settings) -> PullExplanation:
    factory, now = DEFAULT_FACTORY, db.now
    with db.snapshot():
        repository = repositories.find(db, factory, name)
        pull, _ = pulls.find(db, factory, name, number)
        base = db.get(BaseBranch, (repository.id, pull.base_ref))
        base_moved = bool(pull.checked_at) and pushed_since_read(base, pull)
        is_readable = repositories.is_readable(db, repository)

        recent = events.latest(db, factory, EVENTS_SEARCHED, repository.id)
        steps = [_event_step(event) for event in recent if _is_about(event, number)][:STEPS_SHOWN]
        # Pushes are among them, and on a busy repository must not crowd out the events.
        received = deliveries.latest(db, STEPS_SHOWN, repository_id=repository.id, number=number)
        steps += map(_delivery_step, received)
        if pull.checked_at:
            steps.append(Step(moment(pull.checked_at), "read", "latest read", pull.mergeability))

        return PullExplanation(
            pull_request=pull_view(pull, repository.name),
            reason=reason_for(
                pull, is_readable=is_readable, settle=settings.settle_seconds, now=now
            ),
            notes=caveats(pull, repository.default_branch, base_moved=base_moved, now=now),
            triggers=[view for _, view in triggers.page(db, factory, "all", name, number)],
            head_moves=[*map(head_move_view, pulls.head_moves(db, factory, name, number))],
            timeline=_timeline(steps),
        )


def _timeline(newest_first: list[Step]) -> list[Step]:
    """Oldest first. The events of one commit share a time, and keep the feed's order."""
    return sorted(newest_first, key=lambda step: step.at, reverse=True)[::-1]


def _is_about(event: Event, number: int) -> bool:
    field = {"pull_request": "number", "conflict": "pullRequest"}.get(event.type.partition(".")[0])
    return field is not None and json.loads(event.data)[field] == number


def _event_step(event: Event) -> Step:
    return Step(moment(event.at), "event", event.type, gist(event), event.delivery_id)


def _delivery_step(delivery: Delivery) -> Step:
    detail = f"{delivery.status}, by {spoken(delivery.route)}"
    if delivery.error:
        detail += f": {delivery.error}"
    return Step(
        moment(delivery.received_at), "delivery", deliveries.kind(delivery), detail, delivery.id
    )
