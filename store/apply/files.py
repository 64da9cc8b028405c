"""Watched files. A read is stored only if it shows every move that has been acknowledged."""

from collections.abc import Sequence

import sqlalchemy as sa

from store.apply import recency
from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.apply.pull_order import API_LAG_SECONDS, LONGEST_LAG_SECONDS, is_recent
from store.db.records import table
from store.db.sql import among
from store.db.transaction import Transaction
from store.facts.files import DefaultBranchMoved, FilesRead
from store.queue.work import enqueue
from store.tables.files import DefaultBranch, FileText, FileVersion, Push
from store.tables.installations import Repository
from store.views.files import file_summary

MOST_RECENT_PUSHES = 20

_branches, _texts = table(DefaultBranch), table(FileText)


def _rows_needed(fact: DefaultBranchMoved | FilesRead) -> Rows:
    return (Repository, fact.repository_id), (DefaultBranch, fact.repository_id)


@handles(DefaultBranchMoved, preload=_rows_needed)
def moved(tx: Transaction, fact: DefaultBranchMoved) -> None:
    branch = _stored(tx, fact.repository_id)
    pushes = [p for p in branch.recent_pushes if is_recent(p.heard_at, tx.now, LONGEST_LAG_SECONDS)]
    if fact.push:
        pushes.append(Push(fact.branch, *fact.push, tx.now))
    branch.recent_pushes = pushes[-MOST_RECENT_PUSHES:]
    branch.announced_name, branch.moved_at = fact.branch, tx.now
    branch.revision = tx.next_serial()
    tx.put(branch)
    _read_later(tx, tx.one(Repository, fact.repository_id))


@handles(FilesRead, preload=_rows_needed)
def read(tx: Transaction, fact: FilesRead) -> None:
    repository, began = tx.one(Repository, fact.repository_id), tx.cause.start_serial
    branch = _stored(tx, repository.id)
    if repository.removed or began < max(repository.owned_since, branch.read_serial):
        return
    if not repository.shares_owner_with(fact.repository_name):
        # A public repository can still be read with the token of the account that it has left.
        recency.reread(tx, repository)
        return
    before = branch.files
    changed = {path: new for path, new in fact.files.items() if new != before.get(path)}
    with_text = {path: new.blob_sha for path, new in changed.items() if new and not new.problem}
    # Another read may have replaced a version whose text this one did not fetch again.
    lacks_text = not fact.texts.keys() >= set(with_text.values())
    if began < branch.revision or lacks_text or _lags(branch, fact):
        _read_later(tx, repository)
        return

    branch.name, branch.commit_sha, branch.files = fact.branch, fact.commit_sha, fact.files
    branch.checked_at, branch.read_serial = fact.read_at, began
    tx.put(branch)
    for path in changed.keys() | (before.keys() - fact.files.keys()):
        if path in with_text:
            text = fact.texts[with_text[path]]
            tx.put(FileText(repository_id=repository.id, path=path, text=text))
        elif outdated := tx.get(FileText, (repository.id, path)):
            tx.delete(outdated)
    for path, new in changed.items():
        change = _blob_sha(before.get(path)), _blob_sha(new)
        summary = file_summary(branch, path)
        emit(tx, "file.changed", repository, summary, change, initial=path not in before)


def forget(tx: Transaction, repositories: Sequence[Repository]) -> None:
    """For repositories that have left, so that no later holder sees what they held before."""
    ids = [repository.id for repository in repositories]
    for kind, rows in ((DefaultBranch, _branches), (FileText, _texts)):
        tx.change_many(kind, sa.delete(rows).where(among(rows.c.repository_id, ids)))


def _stored(tx: Transaction, repository_id: int) -> DefaultBranch:
    return tx.get(DefaultBranch, repository_id) or DefaultBranch(repository_id=repository_id)


def _read_later(tx: Transaction, repository: Repository) -> None:
    # By then GitHub's API has caught up, and a burst of pushes has become one read.
    enqueue(tx, "files", repository, delay=API_LAG_SECONDS)


def _lags(branch: DefaultBranch, fact: FilesRead) -> bool:
    """GitHub's API can trail its webhooks, so for a while a read has to agree with them."""
    pushes = [push for push in branch.recent_pushes if push.branch == fact.branch]
    is_another_branch = fact.branch != branch.announced_name
    if is_recent(branch.moved_at, fact.read_at):
        latest = [push for push in pushes if is_recent(push.heard_at, branch.moved_at)]
        return is_another_branch or (bool(latest) and _tips(latest) != {fact.commit_sha})
    # Later, what no delivery names may come from a lost one. What one has replaced is still old.
    was_pushed_over = bool(_tips(pushes)) and any(p.before == fact.commit_sha for p in pushes)
    is_former_default = is_another_branch and fact.branch == branch.name
    is_within_lag = is_recent(branch.moved_at, fact.read_at, LONGEST_LAG_SECONDS)
    return is_within_lag and (was_pushed_over or is_former_default)


def _tips(pushes: Sequence[Push]) -> set[str]:
    """Pushes arrive in any order. Where they form one chain, only its end was never pushed over."""
    return {push.after for push in pushes} - {push.before for push in pushes}


def _blob_sha(version: FileVersion | None) -> str | None:
    return version.blob_sha if version else None
