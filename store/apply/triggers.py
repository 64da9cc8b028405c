"""Opening and ending conflict triggers."""

import uuid
from collections.abc import Sequence

import sqlalchemy as sa

from store.apply.feed import emit
from store.db.records import table
from store.db.sql import among
from store.db.transaction import Transaction
from store.tables.installations import Repository
from store.tables.pulls import Pull, Trigger
from store.views.pulls import trigger_view
from store.vocabulary import EndReason

_pulls, _triggers = table(Pull), table(Trigger)


def follow(tx: Transaction, repository: Repository, pull: Pull) -> None:
    """Bring the trigger in line with what is believed after a read."""
    believed = pull.belief.believed if pull.belief else "unknown"
    if pull.trigger_id and believed == "mergeable":
        end(tx, repository, pull.trigger_id, "resolved")
        pull.trigger_id = None
    elif pull.trigger_id:
        refresh(tx, pull, pull.trigger_id)
    elif pull.mergeability == "conflicting":
        pull.trigger_id = _open(tx, repository, pull)


def refresh(tx: Transaction, pull: Pull, trigger_id: str) -> None:
    """Copy what may change without ending a trigger."""
    trigger = tx.one(Trigger, trigger_id)
    trigger.head_ref, trigger.draft, trigger.base_sha = pull.head_ref, pull.draft, pull.base_sha
    trigger.checked_at = pull.checked_at or trigger.checked_at
    tx.put(trigger)


def end(tx: Transaction, repository: Repository, trigger_id: str, reason: EndReason) -> None:
    trigger = tx.one(Trigger, trigger_id)
    trigger.ended_at, trigger.end_reason = tx.now, reason
    tx.put(trigger)
    emit(tx, "conflict.ended", repository, trigger_view(trigger, repository.name))


def lose_access(tx: Transaction, repositories: Sequence[Repository]) -> None:
    """No news will come while access is lost, so nothing believed so far can be kept."""
    by_id = {repository.id: repository for repository in repositories}
    live = sa.select(_triggers).where(
        among(_triggers.c.repository_id, by_id), _triggers.c.ended_at.is_(None)
    )
    for trigger in tx.records(Trigger, live.order_by(_triggers.c.serial)):
        end(tx, by_id[trigger.repository_id], trigger.id, "access_lost")
    forget = (
        sa.update(_pulls)
        .where(among(_pulls.c.repository_id, by_id), _pulls.c.state == "open")
        .values(mergeability="unknown", belief=None, trigger_id=None, revision=tx.next_serial())
    )
    tx.change_many(Pull, forget)


def _open(tx: Transaction, repository: Repository, pull: Pull) -> str:
    assert repository.installation_id is not None
    trigger = Trigger(
        id=str(uuid.uuid4()),
        serial=tx.next_serial(),
        repository_id=repository.id,
        installation_id=repository.installation_id,
        number=pull.number,
        head_ref=pull.head_ref,
        head_sha=pull.head_sha,
        base_ref=pull.base_ref,
        base_sha=pull.base_sha,
        from_fork=pull.from_fork,
        draft=pull.draft,
        detected_at=tx.now,
        checked_at=tx.now,
    )
    tx.put(trigger)
    emit(tx, "conflict.detected", repository, trigger_view(trigger, repository.name))
    return trigger.id
