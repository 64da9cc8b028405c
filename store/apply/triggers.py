"""Opening and ending conflict triggers."""

import uuid
from collections.abc import Sequence

import sqlalchemy as sa

from store.apply import claims
from store.apply.feed import emit
from store.db.records import table
from store.db.sql import among
from store.db.transaction import Transaction
from store.queries.claims import claim_on
from store.tables.installations import Repository
from store.tables.pulls import Merge, Pull, Trigger
from store.views.pulls import trigger_view
from store.vocabulary import EndReason

_pulls, _triggers = table(Pull), table(Trigger)


def open_or_renew(tx: Transaction, repository: Repository, pull: Pull, proof: Merge) -> None:
    assert proof.conflicting_files
    assert proof.head_sha == pull.head_sha
    assert repository.installation_id is not None
    if pull.trigger_id:
        trigger = tx.one(Trigger, pull.trigger_id)
        trigger.base_sha, trigger.merge, trigger.checked_at = proof.base_sha, proof, tx.now
        tx.put(trigger)
        return
    trigger = Trigger(
        id=str(uuid.uuid4()),
        serial=tx.next_serial(),
        repository_id=repository.id,
        installation_id=repository.installation_id,
        number=pull.number,
        head_ref=pull.head_ref,
        head_sha=pull.head_sha,
        base_ref=pull.base_ref,
        base_sha=proof.base_sha,
        from_fork=pull.from_fork,
        draft=pull.draft,
        detected_at=tx.now,
        checked_at=tx.now,
        author=pull.author,
        merge=proof,
    )
    tx.put(trigger)
    pull.trigger_id = trigger.id
    claim = claims.inherit(tx, repository, trigger)
    emit(tx, "conflict.detected", repository, trigger_view(trigger, repository.name, claim))


def refresh(tx: Transaction, pull: Pull, trigger_id: str) -> None:
    """Copy what may change without ending a trigger."""
    trigger = tx.one(Trigger, trigger_id)
    trigger.head_ref, trigger.draft, trigger.author = pull.head_ref, pull.draft, pull.author
    tx.put(trigger)


def end(tx: Transaction, repository: Repository, trigger_id: str, reason: EndReason) -> None:
    trigger = tx.one(Trigger, trigger_id)
    trigger.ended_at, trigger.end_reason = tx.now, reason
    tx.put(trigger)
    view = trigger_view(trigger, repository.name, claim_on(tx, trigger))
    emit(tx, "conflict.ended", repository, view)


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
        .values(mergeability="unknown", belief=None, merge=None, disputed=False, trigger_id=None)
        .values(revision=tx.next_serial())
    )
    tx.change_many(Pull, forget)
