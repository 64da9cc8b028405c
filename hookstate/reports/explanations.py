"""What a factory may know about one repository or one pull request, for `explain` and the page."""

import json

from hookstate.reports.access import AccessReport, read_report
from hookstate.reports.history import TYPES_ABOUT, Step, delivery_step, event_step, timeline
from hookstate.reports.reasons import Reason, caveats, reason_for
from store import deliveries
from store.apply.pull_order import pushed_since_read
from store.db.reader import Reader
from store.queries import events, histories, pulls, repositories, triggers
from store.tables.feed import Event
from store.tables.pulls import Branch
from store.tenants import scope
from store.views import View, moment
from store.views.pulls import HeadMoveView, PullView, TriggerView, head_move_view
from store.vocabulary import Permissions

PULLS_SHOWN, CONFLICTS_SHOWN, STEPS_SHOWN, RULE_CHANGES_SHOWN = 50, 10, 30, 10
RULE_EVENTS = TYPES_ABOUT["ruleset"] + TYPES_ABOUT["protection"]


class RepositoryExplanation(View):
    access: AccessReport
    open_pull_requests: int
    # The first PULLS_SHOWN of them.
    pull_requests: list[PullView]
    # The newest CONFLICTS_SHOWN live triggers.
    conflicts: list[TriggerView]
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
        access = read_report(db, factory, name, required)
        if access.repository_id is None:
            return RepositoryExplanation(access, 0, [], [], [])
        # On a busy repository, changes to the rules must not be crowded out.
        found = events.latest(db, factory, STEPS_SHOWN, access.repository_id)
        by_id = {event.id: event for event in found + _rule_changes(db, factory, access)}
        steps = [event_step(by_id[id]) for id in sorted(by_id, reverse=True)]
        live = triggers.page(db, factory, "live", name, limit=CONFLICTS_SHOWN, newest_first=True)
        return RepositoryExplanation(
            access=access,
            open_pull_requests=pulls.count_open(db, factory, access.repository_id),
            pull_requests=pulls.open_page(db, factory, name, 0, PULLS_SHOWN),
            conflicts=[view for _, view in live],
            timeline=timeline(steps + _delivery_steps(db, factory, access.repository_id)),
        )


def of_pull(db: Reader, factory: str, name: str, number: int, settle: float) -> PullExplanation:
    with db.snapshot():
        repository = repositories.find(db, factory, name)
        pull, _ = pulls.find(db, factory, name, number)
        base = db.get(Branch, (repository.id, pull.base_ref))
        base_moved = bool(pull.checked_at) and pushed_since_read(base, pull)
        is_readable = repositories.is_readable(db, repository)
        notes = caveats(pull, repository.default_branch, base_moved=base_moved, now=db.now)

        found = histories.of_pull(db, factory, repository.id, number, STEPS_SHOWN)
        steps = [*map(event_step, found), *_delivery_steps(db, factory, repository.id, number)]
        if pull.checked_at:
            steps.append(Step(moment(pull.checked_at), "read", "latest read", pull.mergeability))

        return PullExplanation(
            pull_request=pulls.view(db, factory, name, number),
            reason=reason_for(pull, is_readable=is_readable, settle=settle, now=db.now),
            notes=notes if is_readable else [],
            triggers=[view for _, view in triggers.page(db, factory, "all", name, number)],
            head_moves=[*map(head_move_view, pulls.head_moves(db, factory, name, number))],
            timeline=timeline(steps),
        )


def _rule_changes(db: Reader, factory: str, access: AccessReport) -> list[Event]:
    """Its own, and those of an organization's rulesets that protect it or just did."""
    own = events.latest(db, factory, RULE_CHANGES_SHOWN, access.repository_id, types=RULE_EVENTS)
    ids = {ruleset.id for ruleset in access.protection.rulesets}
    ids |= {cause["id"] for event in own if (cause := json.loads(event.data).get("ruleset"))}
    return own + histories.of_shared_rulesets(db, factory, ids, RULE_CHANGES_SHOWN)


def _delivery_steps(
    db: Reader, factory: str, repository_id: int, number: int | None = None
) -> list[Step]:
    # Deliveries have no scope: those from before a transfer were the former owner's.
    if not scope.sees_all(factory):
        return []
    received = deliveries.latest(db, STEPS_SHOWN, repository_id=repository_id, number=number)
    return [*map(delivery_step, received)]
