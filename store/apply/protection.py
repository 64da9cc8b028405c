"""The default branch, and whether it requires a pull request."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy

from store.apply import recency
from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.db.transaction import Transaction
from store.facts.protection import (
    BypassRead,
    DefaultBranchRead,
    EnvironmentsRead,
    ProtectionRead,
    ProtectionRulesChanged,
    Verdict,
)
from store.queries.repositories import held_by
from store.queue.work import enqueue, enqueue_each
from store.tables.installations import Repository
from store.tables.protection import Protection
from store.views.installations import repository_view
from store.views.protection import protection_view
from store.vocabulary import DAY, Priority


def _rows_needed(fact: ProtectionRead) -> Rows:
    return [(Protection, fact.repository_id)]


@handles(ProtectionRulesChanged)
def rules_changed(tx: Transaction, fact: ProtectionRulesChanged) -> None:
    if fact.repository_id:
        enqueue(tx, "protection", tx.one(Repository, fact.repository_id))
    elif fact.installation_id:
        enqueue_each(tx, "protection", held_by(tx, fact.installation_id), Priority.SWEEP)


def forget(tx: Transaction, repositories: Sequence[Repository]) -> None:
    """These are leaving their account or the App, so what was read of them no longer holds."""
    for repository in repositories:
        tx.delete(Protection(repository_id=repository.id))


def set_default_branch(tx: Transaction, repository: Repository, branch: str | None) -> None:
    before = repository.default_branch
    if branch is None or branch == before:
        return
    repository.default_branch = branch
    recency.save(tx, repository)
    view = repository_view(repository)
    emit(tx, "repository.default_branch_changed", repository, view, (before, branch))
    if tx.get(Protection, repository.id):
        with _changing(tx, repository) as protection:
            # The old verdict is about another branch.
            _set_verdict(protection, Verdict("unknown", "not_checked"), {})
            protection.checked_at = None
        enqueue(tx, "protection", repository)


@handles(DefaultBranchRead)
def default_branch_read(tx: Transaction, fact: DefaultBranchRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if not recency.is_superseded(tx, repository):
        set_default_branch(tx, repository, fact.branch)


@handles(ProtectionRead, preload=_rows_needed)
def read(tx: Transaction, fact: ProtectionRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if fact.branch not in (None, repository.default_branch):
        enqueue(tx, "protection", repository)
        return
    with _changing(tx, repository) as protection:
        rules_differ = protection.required_by != fact.required_by
        _set_verdict(protection, fact.verdict, fact.required_by)
        protection.checked_at, protection.last_error = tx.now, None

    # These cost REST calls for each repository, so only a request by name rereads them at once.
    by_name = tx.cause.priority < Priority.SWEEP
    priority = tx.cause.priority if by_name else Priority.DAILY
    stale_before = tx.now if by_name else tx.now - DAY
    if fact.required_by and (rules_differ or protection.bypass_checked_at < stale_before):
        enqueue(tx, "bypass", repository, priority)
    if protection.environments_checked_at < stale_before:
        enqueue(tx, "environments", repository, priority)


@handles(BypassRead)
def bypass_read(tx: Transaction, fact: BypassRead) -> None:
    with _changing(tx, tx.one(Repository, fact.repository_id)) as protection:
        if protection.required_by == fact.required_by:
            protection.app_can_bypass, protection.bypass_checked_at = fact.app_can_bypass, tx.now


@handles(EnvironmentsRead)
def environments_read(tx: Transaction, fact: EnvironmentsRead) -> None:
    with _changing(tx, tx.one(Repository, fact.repository_id)) as protection:
        protection.open_environments = fact.open_environments
        protection.environments_checked_at = tx.now


def read_failed(tx: Transaction, repository: Repository, error: str) -> None:
    with _changing(tx, repository) as protection:
        protection.last_error = error


def _set_verdict(protection: Protection, verdict: Verdict, required_by: dict[int, float]) -> None:
    protection.pull_request, protection.reason = verdict.pull_request, verdict.reason
    protection.required_approvals = verdict.required_approvals
    if protection.required_by.keys() != required_by.keys():
        protection.app_can_bypass = None
    protection.required_by = required_by


@contextmanager
def _changing(tx: Transaction, repository: Repository) -> Iterator[Protection]:
    protection = tx.get(Protection, repository.id) or Protection(repository_id=repository.id)
    before = copy(protection)
    yield protection
    tx.put(protection)
    if _substance(before) != _substance(protection):
        was, now = protection_view(before), protection_view(protection)
        emit(tx, "protection.changed", repository, now, (was, now))


def _substance(protection: Protection) -> tuple[object, ...]:
    """Learning that there is no bypass, or no open environment, is not news."""
    return (
        protection.reason,
        protection.required_approvals,
        bool(protection.app_can_bypass),
        protection.open_environments or [],
    )
