"""Ruleset changes, recorded once whether a webhook, a sweep or both see them."""

from collections.abc import Sequence

from store.apply import recency
from store.apply.feed import emit
from store.apply.handlers import handles
from store.apply.pull_order import API_LAG_SECONDS
from store.db.transaction import Transaction
from store.facts.protection import RulesetAnnounced, RulesetDetails, RulesetRead, RulesetUnlisted
from store.queries import rulesets
from store.queue.fan_out import enqueue_all
from store.queue.work import enqueue
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection, Ruleset, RulesetState, RulesetUse
from store.views.protection import ruleset_view
from store.vocabulary import DEFAULT_FACTORY, EventType, Priority

# An edit does not say whether a withdrawn ruleset reaches a repository again. A read will.
_STATE_AFTER: dict[EventType, RulesetState] = {
    "ruleset.created": "present",
    "ruleset.withdrawn": "withdrawn",
    "ruleset.deleted": "deleted",
}


@handles(RulesetAnnounced)
def announced(tx: Transaction, fact: RulesetAnnounced) -> None:
    news, installation = fact.ruleset, tx.get(Installation, fact.installation_id or 0)
    account_id = fact.account_id or (installation.account_id if installation else 0)
    repository = tx.get(Repository, fact.repository_id or 0)
    if repository and (repository.removed or repository.owner_id != account_id):
        # It is news from before a transfer or after one. The present owner's read will tell.
        return
    stored = tx.get(Ruleset, (news.id, account_id))
    is_old_news = stored and _seconds_ahead(stored, news) < 0 and fact.action != "deleted"
    if is_old_news or (stored and stored.state == "deleted"):
        return
    event = _announced_event(stored, fact)
    ruleset = stored or _new(news, account_id, fact.repository_id)
    # A delivery does not say whether the App may bypass the ruleset, so it must be read again.
    ruleset.checked_at = 0
    ruleset.revision = ruleset.announced_serial = tx.next_serial()
    if event or fact.action == "edited":
        ruleset.changed_by = tx.cause.actor
    if event:
        _record(tx, event, ruleset, installation, news)
    elif ruleset.settings.agrees(news.settings):
        # A read found this version first, but only a delivery shows the bypass actors.
        ruleset.settings = news.settings
    tx.put(ruleset)
    if repository and ruleset.state == "present":
        _add_use(tx, repository, ruleset)


@handles(RulesetRead, preload=lambda fact: [(RulesetUse, (fact.repository_id, fact.ruleset.id))])
def read(tx: Transaction, fact: RulesetRead) -> None:
    news, repository = fact.ruleset, tx.one(Repository, fact.repository_id)
    if not recency.may_store_read(tx, repository):
        return
    ruleset = tx.get(Ruleset, (news.id, repository.owner_id))
    if ruleset is None:
        ruleset = _new(news, repository.owner_id, None if news.inherited else repository.id)
        ruleset.app_can_bypass, ruleset.revision = news.app_can_bypass, tx.next_serial()
        ruleset.checked_at = tx.now if fact.is_whole else 0
        _record(tx, "ruleset.created", ruleset, repository, news)
    elif is_overtaken(tx, ruleset):
        return
    elif _is_lagging(ruleset, news, tx.now):
        enqueue(tx, "protection", repository, delay=API_LAG_SECONDS / 5)
        return
    elif fact.is_whole and not is_overtaken(tx, ruleset, news.updated_at):
        _update(tx, ruleset, news, repository)
    if ruleset.state == "present":
        _add_use(tx, repository, ruleset)


@handles(RulesetUnlisted)
def unlisted(tx: Transaction, fact: RulesetUnlisted) -> None:
    repository = tx.one(Repository, fact.repository_id)
    ruleset = tx.get(Ruleset, (fact.ruleset_id, repository.owner_id))
    if recency.may_store_read(tx, repository) and not (ruleset and is_overtaken(tx, ruleset)):
        tx.delete(RulesetUse(repository_id=repository.id, ruleset_id=fact.ruleset_id))
        if ruleset:
            # An organization's ruleset shows only through repositories, so it may well still exist.
            event: EventType = "ruleset.deleted" if ruleset.repository_id else "ruleset.withdrawn"
            _end_if_unused(tx, event, ruleset, repository)


def withdraw_from(tx: Transaction, repositories: Sequence[Repository]) -> None:
    by_id = {each.id: each for each in repositories}
    last_reached: dict[tuple[int, int], Repository] = {}
    for use in rulesets.uses(tx, list(by_id)):
        tx.delete(use)
        last_reached[use.ruleset_id, by_id[use.repository_id].owner_id] = by_id[use.repository_id]
    tx.preload(Ruleset, last_reached)
    for key, repository in last_reached.items():
        if ruleset := tx.get(Ruleset, key):
            _end_if_unused(tx, "ruleset.withdrawn", ruleset, repository)


def is_overtaken(tx: Transaction, stored: Ruleset, read_version: float | None = None) -> bool:
    """Whether a delivery, or another read of a later version, has come since this read began."""
    is_older = read_version is not None and read_version < stored.updated_at
    return (stored.revision if is_older else stored.announced_serial) > tx.cause.start_serial


def _is_lagging(stored: Ruleset, read: RulesetDetails, now: float) -> bool:
    """GitHub's API can trail its webhooks for a few seconds."""
    ahead = _seconds_ahead(stored, read)
    if not 0 <= now - stored.changed_at <= API_LAG_SECONDS or ahead > 0:
        return False
    is_contradicted = stored.learned_from == "webhook" and not stored.settings.agrees(read.settings)
    return stored.state == "deleted" or ahead < 0 or is_contradicted


def _new(news: RulesetDetails, account_id: int, repository_id: int | None) -> Ruleset:
    return Ruleset(
        id=news.id, account_id=account_id, repository_id=repository_id, settings=news.settings
    )


def _announced_event(stored: Ruleset | None, fact: RulesetAnnounced) -> EventType | None:
    if fact.action == "deleted":
        return "ruleset.deleted"
    if stored is None:
        return "ruleset.created" if fact.action == "created" else "ruleset.edited"
    if _seconds_ahead(stored, fact.ruleset) > 0:
        return "ruleset.edited"
    # Within one second, a sweep and a webhook describe one edit; two webhooks, two edits.
    is_new = stored.learned_from == "webhook" or not stored.settings.agrees(fact.ruleset.settings)
    return "ruleset.edited" if fact.action == "edited" and is_new else None


def _update(
    tx: Transaction, ruleset: Ruleset, news: RulesetDetails, repository: Repository
) -> None:
    is_edited = _seconds_ahead(ruleset, news) > 0 or not ruleset.settings.agrees(news.settings)
    is_back = ruleset.state != "present"
    is_bypass_changed = ruleset.app_can_bypass not in (None, news.app_can_bypass)
    ruleset.app_can_bypass, ruleset.checked_at = news.app_can_bypass, tx.now
    if is_edited:
        ruleset.changed_by = None
    if is_edited or is_back:
        _record(tx, "ruleset.created" if is_back else "ruleset.edited", ruleset, repository, news)
    elif ruleset.settings.rules is None:
        ruleset.settings = news.settings
    if is_edited or is_back or is_bypass_changed:
        ruleset.revision = tx.next_serial()
        # The verdicts of the other repositories that it reaches rest on the version before.
        if news.inherited and repository.installation_id:
            enqueue_all(tx, "protection", repository.installation_id, Priority.SWEEP)
    tx.put(ruleset)


def _end_if_unused(tx: Transaction, event: EventType, ruleset: Ruleset, last: Repository) -> None:
    if ruleset.state == "present" and not rulesets.is_in_use(tx, ruleset):
        ruleset.revision = tx.next_serial()
        if event == "ruleset.deleted":
            ruleset.changed_by = None
        _record(tx, event, ruleset, last)


def _record(
    tx: Transaction,
    event: EventType,
    ruleset: Ruleset,
    found_on: Repository | Installation | None,
    news: RulesetDetails | None = None,
) -> None:
    """Store a change, and tell the feed."""
    before = ruleset.settings if ruleset.changed_at else None
    if news:
        ruleset.settings = news.settings
        ruleset.updated_at = max(news.updated_at or 0, ruleset.updated_at)
    ruleset.state = _STATE_AFTER.get(event, ruleset.state)
    ruleset.learned_from, ruleset.changed_at = tx.cause.source, tx.now
    tx.put(ruleset)

    initial = False
    if isinstance(found_on, Repository):
        protection = tx.get(Protection, found_on.id)
        initial = event == "ruleset.created" and not (protection and protection.revision)
        found_on = tx.get(Installation, found_on.installation_id or 0)
    about = tx.get(Repository, ruleset.repository_id or 0) or found_on or DEFAULT_FACTORY
    change = (before, ruleset.settings) if event == "ruleset.edited" else None
    emit(tx, event, about, ruleset_view(ruleset), change, initial=initial)


def _add_use(tx: Transaction, repository: Repository, ruleset: Ruleset) -> None:
    if not tx.get(RulesetUse, (repository.id, ruleset.id)):
        tx.put(RulesetUse(repository_id=repository.id, ruleset_id=ruleset.id))


def _seconds_ahead(stored: Ruleset, news: RulesetDetails) -> float:
    """0 also where either side came without its time."""
    return news.updated_at - stored.updated_at if news.updated_at and stored.updated_at else 0
