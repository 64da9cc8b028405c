"""The default branch, and whether it requires a pull request."""

from collections.abc import Sequence
from copy import copy

from msgspec import structs

from store.apply import recency, rulesets
from store.apply.feed import emit
from store.apply.handlers import handles
from store.db.transaction import Transaction
from store.facts.protection import (
    DefaultBranchRead,
    ProtectionDoubted,
    ProtectionRead,
    ProtectionRulesChanged,
)
from store.queue.fan_out import Page, enqueue_all, fan_out, step
from store.queue.work import enqueue, enqueue_each
from store.tables.feed import Actor
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection, RequiringRuleset, Ruleset, RulesetUse
from store.views.installations import repository_view
from store.views.protection import ChangedRuleset, ProtectionChange, protection_view
from store.vocabulary import Permissions, Priority


@handles(ProtectionRulesChanged)
def rules_changed(tx: Transaction, fact: ProtectionRulesChanged) -> None:
    if fact.repository_id:
        reread(tx, tx.one(Repository, fact.repository_id), by=tx.cause.actor)
    elif fact.installation_id:
        enqueue_all(tx, "protection", fact.installation_id, Priority.SWEEP)


@handles(ProtectionDoubted)
def doubted(tx: Transaction, fact: ProtectionDoubted) -> None:
    protection = _protection_of(tx, fact.repository_id)
    # A doubt that already stands may name who made the change.
    if protection.doubted_serial <= protection.read_serial:
        _doubt(tx, fact.repository_id)


def reread(tx: Transaction, repository: Repository, by: Actor | None = None) -> None:
    """Its rules may have changed, so its report does not pass until they have been read again."""
    _doubt(tx, repository.id, by)
    enqueue(tx, "protection", repository)


def reread_installation(tx: Transaction, installation_id: int) -> None:
    """The same for all its repositories, after a time in which nothing could be heard or read."""
    fan_out(tx, _reread_page, installation_id, priority=Priority.SWEEP)


def permissions_changed(
    tx: Transaction, installation: Installation, before: Permissions | None
) -> None:
    gained = (installation.permissions or {}).keys() - (before or {})
    if gained & {"actions", "administration"}:
        # These show environments and classic protection, which no earlier read could cover.
        reread_installation(tx, installation.id)
    else:
        enqueue_all(tx, "protection", installation.id, Priority.SWEEP)


@step("reread_protection")
def _reread_page(tx: Transaction, page: Page) -> None:
    tx.preload(Protection, (each.id for each in page.repositories))
    for repository in page.repositories:
        _doubt(tx, repository.id)
    enqueue_each(tx, "protection", page.repositories, Priority.SWEEP)


def forget(tx: Transaction, repositories: Sequence[Repository]) -> None:
    """These are leaving their account or the App, so what was read of them no longer holds."""
    rulesets.withdraw_from(tx, repositories)
    for repository in repositories:
        tx.delete(Protection(repository_id=repository.id))


def set_default_branch(tx: Transaction, repository: Repository, branch: str | None) -> None:
    former = repository.default_branch
    if branch is None or branch == former:
        return
    repository.default_branch = branch
    recency.save(tx, repository)
    view, change = repository_view(repository), (former, branch)
    emit(tx, "repository.default_branch_changed", repository, view, change, initial=former is None)
    if protection := tx.get(Protection, repository.id):
        # The stored verdict is about another branch.
        before = copy(protection)
        protection.pull_request, protection.reason = "unknown", "not_checked"
        protection.required_approvals = protection.app_can_bypass = protection.checked_at = None
        _set_rulesets(tx, protection, [])
        _save(tx, repository, before, protection)
        enqueue(tx, "protection", repository)


@handles(DefaultBranchRead)
def default_branch_read(tx: Transaction, fact: DefaultBranchRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if recency.may_store_read(tx, repository) and not recency.is_superseded(tx, repository):
        set_default_branch(tx, repository, fact.branch)


@handles(ProtectionRead, preload=lambda fact: [(Protection, fact.repository_id)])
def read(tx: Transaction, fact: ProtectionRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    is_of_another_branch = fact.branch not in (None, repository.default_branch)
    if is_of_another_branch or not recency.may_store_read(tx, repository):
        enqueue(tx, "protection", repository)
        return
    protection = _protection_of(tx, repository.id)
    before = copy(protection)
    protection.pull_request, protection.reason = fact.verdict.pull_request, fact.verdict.reason
    protection.required_approvals = fact.verdict.required_approvals
    protection.open_environments = fact.environments.open
    protection.environments = fact.environments.check
    protection.environments_unread = fact.environments.is_unread
    protection.checked_at, protection.confirmed_at = tx.now, fact.confirmed_at
    protection.last_error = fact.environments.check.refusal

    stored = {id: tx.get(Ruleset, (id, repository.owner_id)) for id in sorted(fact.required_by)}
    current = [each for each in stored.values() if each and _is_as_read(tx, each, fact)]
    is_whole = len(current) == len(stored)
    bypasses = [each.app_can_bypass for each in current] + ([] if is_whole else [None])
    if fact.classic_exempts_app is not None:
        bypasses.append(fact.classic_exempts_app)
    protection.app_can_bypass = app_can_bypass(bypasses, before.app_can_bypass)
    requiring = [
        RequiringRuleset(id, ruleset.settings.name if ruleset else "", fact.required_by[id])
        for id, ruleset in stored.items()
        if id
    ]
    _set_rulesets(tx, protection, requiring)
    protection.revision = tx.next_serial()
    if is_whole:
        protection.read_serial = tx.cause.start_serial
    _save(tx, repository, before, protection)


def read_failed(tx: Transaction, repository: Repository, error: str) -> None:
    if recency.may_store_read(tx, repository):
        protection = _protection_of(tx, repository.id)
        protection.last_error = error
        tx.put(protection)


def app_can_bypass(bypasses: Sequence[bool | None], before: bool | None) -> bool | None:
    """From whether the App may bypass each rule that requires a pull request."""
    if False in bypasses:
        return False
    if None in bypasses:
        # A known warning stays until a read clears it.
        return before or None
    return True if bypasses else None


def _is_as_read(tx: Transaction, ruleset: Ruleset, fact: ProtectionRead) -> bool:
    """Whether the stored ruleset is the one that this read saw, and its bypass is known."""
    return (
        ruleset.id in fact.up_to_date
        and ruleset.state == "present"
        and ruleset.checked_at > 0
        and not rulesets.is_overtaken(tx, ruleset, fact.up_to_date[ruleset.id])
    )


def _doubt(tx: Transaction, repository_id: int, by: Actor | None = None) -> None:
    protection = _protection_of(tx, repository_id)
    protection.doubted_serial, protection.doubted_by = tx.next_serial(), by
    tx.put(protection)


def _protection_of(tx: Transaction, repository_id: int) -> Protection:
    return tx.get(Protection, repository_id) or Protection(repository_id=repository_id)


def _set_rulesets(tx: Transaction, protection: Protection, now: list[RequiringRuleset]) -> None:
    requiring = {each.id for each in now}
    for id in requiring | {each.id for each in protection.rulesets}:
        use = tx.get(RulesetUse, (protection.repository_id, id))
        if use and use.requires_pull_request != (id in requiring):
            use.requires_pull_request = id in requiring
            tx.put(use)
    protection.rulesets = now


def _save(tx: Transaction, repository: Repository, before: Protection, after: Protection) -> None:
    tx.put(after)
    are_rules_new = _rules(before) != _rules(after)
    # Learning that there is no open environment is not news.
    if not are_rules_new and (before.open_environments or []) == (after.open_environments or []):
        return
    ruleset = _changed_ruleset(tx, repository, before, after) if are_rules_new else None
    is_announced = before.read_serial < before.doubted_serial < tx.cause.start_serial
    sender = before.doubted_by if are_rules_new and is_announced else None
    actor, initial = ruleset.actor if ruleset else sender, _is_first_sight(before, after)
    was, now = protection_view(before), protection_view(after)
    data = ProtectionChange(**structs.asdict(now), ruleset=ruleset)
    emit(tx, "protection.changed", repository, data, (was, now), initial=initial, actor=actor)


def _rules(protection: Protection) -> tuple[object, ...]:
    """Learning that the App cannot bypass them is not news."""
    return (
        protection.reason,
        protection.required_approvals,
        [each.id for each in protection.rulesets],
        bool(protection.app_can_bypass),
    )


def _is_first_sight(before: Protection, after: Protection) -> bool:
    if _rules(before) == _rules(after):
        return before.open_environments is None
    is_only_bypass_new = _rules(before)[:-1] == _rules(after)[:-1]
    return before.revision == 0 or (is_only_bypass_new and before.read_serial == 0)


def _changed_ruleset(
    tx: Transaction, repository: Repository, before: Protection, after: Protection
) -> ChangedRuleset | None:
    """The ruleset that accounts for the change. Of several, the latest to be edited."""
    if before.checked_at is None or after.checked_at is None:
        return None
    was, now = ({r.id: r.required_approvals for r in each.rulesets} for each in (before, after))
    involved = [r for id in was | now if (r := tx.get(Ruleset, (id, repository.owner_id)))]
    suspects = [each for each in involved if was.get(each.id) != now.get(each.id)]
    if not suspects and bool(before.app_can_bypass) != bool(after.app_can_bypass):
        suspects = [each for each in involved if each.revision > before.read_serial]
    if not suspects:
        return None
    ruleset = max(suspects, key=lambda each: each.revision)
    # A ruleset can also come or go unedited, as when the repository is renamed.
    actor = ruleset.changed_by if ruleset.announced_serial > before.read_serial else None
    return ChangedRuleset(ruleset.id, ruleset.settings.name, actor)
