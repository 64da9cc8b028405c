"""Ruleset changes, recorded once whether a webhook, a sweep or both see them."""

import sqlalchemy as sa

from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.apply.pull_order import API_LAG_SECONDS
from store.db.records import table
from store.db.sql import param
from store.db.transaction import Transaction
from store.facts.protection import RulesetSeen, RulesetUnlisted
from store.queue.work import enqueue
from store.tables.installations import Installation, Repository
from store.tables.protection import Ruleset, RulesetUse
from store.views.protection import ruleset_view
from store.vocabulary import DEFAULT_FACTORY, EventType

_uses = table(RulesetUse)
_ANY_USE = sa.select(_uses).where(_uses.c.ruleset_id == param("ruleset")).limit(1)


def _rows_needed(fact: RulesetSeen) -> Rows:
    return (Ruleset, fact.id), (RulesetUse, (fact.repository_id or 0, fact.id))


@handles(RulesetSeen, preload=_rows_needed)
def seen(tx: Transaction, fact: RulesetSeen) -> None:
    stored = tx.get(Ruleset, fact.id)
    if tx.cause.is_read and stored and _read_lags(stored, fact, tx.now):
        enqueue(tx, "protection", tx.one(Repository, fact.repository_id), delay=API_LAG_SECONDS / 5)
        return
    if event := _change(stored, fact, is_read=tx.cause.is_read):
        stored = Ruleset(
            id=fact.id,
            name=fact.name,
            enforcement=fact.enforcement,
            repository_id=None if fact.inherited else fact.repository_id,
            updated_at=max(fact.updated_at or 0, stored.updated_at if stored else 0),
            deleted=fact.deleted,
            learned_from=tx.cause.source,
            changed_at=tx.now,
        )
        _save(tx, event, stored, fact.installation_id)
    is_in_force = stored is not None and not stored.deleted
    if is_in_force and fact.repository_id and not tx.get(RulesetUse, (fact.repository_id, fact.id)):
        tx.put(RulesetUse(repository_id=fact.repository_id, ruleset_id=fact.id))


@handles(RulesetUnlisted)
def unlisted(tx: Transaction, fact: RulesetUnlisted) -> None:
    tx.delete(RulesetUse(repository_id=fact.repository_id, ruleset_id=fact.ruleset_id))
    ruleset = tx.one(Ruleset, fact.ruleset_id)
    # An organization's ruleset can only be seen through the repositories that it reaches.
    if not ruleset.deleted and not tx.rows(_ANY_USE, ruleset=ruleset.id):
        ruleset.deleted, ruleset.changed_at = True, tx.now
        repository = tx.one(Repository, fact.repository_id)
        _save(tx, "ruleset.deleted", ruleset, repository.installation_id)


def _read_lags(stored: Ruleset, read: RulesetSeen, now: float) -> bool:
    ahead = _seconds_ahead(stored, read)
    if now > stored.changed_at + API_LAG_SECONDS or ahead > 0:
        return False
    return stored.deleted or ahead < 0 or _differs(stored, read)


def _seconds_ahead(stored: Ruleset, news: RulesetSeen) -> float:
    """0 also where either side came without its time."""
    return news.updated_at - stored.updated_at if news.updated_at and stored.updated_at else 0


def _change(stored: Ruleset | None, news: RulesetSeen, *, is_read: bool) -> EventType | None:
    if news.deleted:
        return None if stored and stored.deleted else "ruleset.deleted"
    if stored is None:
        return "ruleset.edited" if news.edited else "ruleset.created"
    if stored.deleted:
        return "ruleset.created" if is_read else None
    if ahead := _seconds_ahead(stored, news):
        return "ruleset.edited" if ahead > 0 else None
    # Within one second, a sweep and a webhook describe one edit; two webhooks, two edits.
    is_another_edit = news.edited and stored.learned_from == "webhook"
    is_correction = (is_read or news.edited) and _differs(stored, news)
    return "ruleset.edited" if is_another_edit or is_correction else None


def _differs(stored: Ruleset, news: RulesetSeen) -> bool:
    return (stored.name, stored.enforcement) != (news.name, news.enforcement)


def _save(tx: Transaction, event: EventType, ruleset: Ruleset, installation_id: int | None) -> None:
    tx.put(ruleset)
    repository = tx.get(Repository, ruleset.repository_id or 0)
    about = repository or tx.get(Installation, installation_id or 0) or DEFAULT_FACTORY
    emit(tx, event, about, ruleset_view(ruleset))
