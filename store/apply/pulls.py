"""Pull requests: their heads, their bases, and when each needs a conflict check."""

import msgspec

from store.apply import triggers
from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.apply.pull_order import (
    Ordering,
    compare,
    read_is_superseded,
    read_lags,
    read_ties,
    tie_seconds_left,
)
from store.backoff import backoff
from store.db.transaction import Transaction
from store.facts.pulls import (
    BranchPushed,
    ChecksDone,
    PullDelivered,
    PullDetails,
    PullRead,
    PullUnlisted,
    PullUnreadable,
)
from store.queries.pulls import next_check_due
from store.queries.repositories import is_readable
from store.queue.work import enqueue
from store.tables.installations import Repository
from store.tables.pulls import BaseBranch, HeadMove, Pull
from store.tables.queue import Work
from store.views.pulls import pull_view
from store.vocabulary import EndReason, EventType, Priority


def _rows_needed(fact: PullDelivered | PullRead) -> Rows:
    return (Pull, (fact.repository_id, fact.pull.number)), (Work, ("conflicts", fact.repository_id))


@handles(PullDelivered, preload=_rows_needed)
def delivered(tx: Transaction, fact: PullDelivered) -> None:
    repository = tx.one(Repository, fact.repository_id)
    news = fact.pull
    pull = tx.get(Pull, (repository.id, news.number))
    if pull is None:
        _change(tx, repository, _introduce(tx, repository, news, fact.moved_from), news, fact)
        return
    verdict = compare(pull, news, fact.moved_from)
    if verdict is Ordering.NEWER:
        _change(tx, repository, pull, news, fact)
    elif verdict is Ordering.NEXT_MOVE:
        # Only the move is known to come later; the check that it asks for settles the rest.
        only_moved = msgspec.structs.replace(
            news, state=pull.state, base_ref=pull.base_ref, draft=pull.draft
        )
        _change(tx, repository, pull, only_moved, fact)
        pull.tied_at = tx.now
        _enqueue_check(tx, repository, pull)
    else:
        if fact.moved_from:
            # History gains the move. The head stays where it is.
            _record_move(tx, pull, fact.moved_from, news, inferred=False)
        if verdict is Ordering.TIE:
            pull.revision = tx.next_serial()
            pull.tied_at = tx.now
            _enqueue_check(tx, repository, pull)


@handles(PullRead, preload=_rows_needed)
def read(tx: Transaction, fact: PullRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    assert tx.cause.is_read, "only a read of GitHub may open a trigger"
    if not is_readable(tx, repository):
        return
    pull = tx.get(Pull, (repository.id, fact.pull.number))
    if pull is None:
        pull = _introduce(tx, repository, fact.pull)
    elif read_is_superseded(pull, fact, tx.cause.start_serial):
        _enqueue_check(tx, repository, pull)
        return
    elif read_lags(pull, fact.pull, tx.now):
        _retry(tx, repository, pull, "GitHub's API is behind its webhooks")
        return
    elif read_ties(pull, fact.pull):
        pull.tied_at = tx.now
    _change(tx, repository, pull, fact.pull)
    pull.base_sha, pull.base_revision = fact.base_sha, tx.cause.start_serial
    pull.checked_at, pull.check_due_at = tx.now, None
    pull.failures, pull.last_error = 0, None
    pauses = [tie_seconds_left(pull, tx.now)]
    if pull.state == "open":
        pull.belief, pull.mergeability = fact.judgement.belief, fact.judgement.mergeability
        triggers.follow(tx, repository, pull)
        pauses.append(fact.judgement.ask_again_in or 0)
    if any(pauses):
        _enqueue_check(tx, repository, pull, min(filter(None, pauses)))
    tx.put(pull)


@handles(PullUnreadable)
def unreadable(tx: Transaction, fact: PullUnreadable) -> None:
    if pull := tx.get(Pull, (fact.repository_id, fact.number)):
        _retry(tx, tx.one(Repository, fact.repository_id), pull, fact.error)


@handles(PullUnlisted)
def unlisted(tx: Transaction, fact: PullUnlisted) -> None:
    repository = tx.one(Repository, fact.repository_id)
    _enqueue_check(tx, repository, tx.one(Pull, (repository.id, fact.number)))


@handles(ChecksDone)
def checks_done(tx: Transaction, fact: ChecksDone) -> None:
    if due_at := next_check_due(tx, fact.repository_id):
        enqueue(tx, "conflicts", tx.one(Repository, fact.repository_id), delay=due_at - tx.now)


@handles(BranchPushed)
def branch_pushed(tx: Transaction, fact: BranchPushed) -> None:
    # One row for the branch, however many pull requests target it.
    if branch := tx.get(BaseBranch, (fact.repository_id, fact.branch)):
        branch.pushed_sha, branch.revision = fact.sha, tx.next_serial()
        tx.put(branch)
        enqueue(tx, "conflicts", tx.one(Repository, fact.repository_id), Priority.CONFLICTS)


def _introduce(
    tx: Transaction, repository: Repository, news: PullDetails, moved_from: str | None = None
) -> Pull:
    pull = Pull(repository_id=repository.id, **msgspec.structs.asdict(news))
    pull.head_sha = moved_from or news.head_sha
    _watch_base(tx, pull)
    event: EventType = "pull_request.opened" if pull.state == "open" else "pull_request.closed"
    emit(tx, event, repository, pull_view(pull, repository.name))
    if pull.state == "open" and tx.cause.is_webhook:
        _enqueue_check(tx, repository, pull)
    return pull


def _change(
    tx: Transaction,
    repository: Repository,
    pull: Pull,
    news: PullDetails,
    delivery: PullDelivered | None = None,
) -> None:
    announced_from = delivery.moved_from if delivery else None
    changes: list[tuple[EventType, tuple[object, object]]] = []
    ending: EndReason | None = None
    if (pull.head_ref, pull.draft) != (news.head_ref, news.draft):
        was, now = ({"headRef": each.head_ref, "draft": each.draft} for each in (pull, news))
        changes.append(("pull_request.edited", (was, now)))
    if pull.base_ref != news.base_ref:
        changes.append(("pull_request.retargeted", (pull.base_ref, news.base_ref)))
        pull.base_ref, ending = news.base_ref, "retargeted"
        _watch_base(tx, pull)
    # An announced move counts even if it lands on the stored head: the head left and came back.
    if announced_from or pull.head_sha != news.head_sha:
        before = announced_from or pull.head_sha
        changes.append(("pull_request.head_moved", (before, news.head_sha)))
        _record_move(tx, pull, before, news, inferred=announced_from is None)
        pull.previous_head_sha, pull.head_moved_at, ending = before, tx.now, "head_moved"
    if pull.state != news.state:
        event: EventType = "pull_request.closed"
        if news.state == "open":
            event = "pull_request.reopened"
        else:
            ending = news.state
        changes.append((event, (pull.state, news.state)))
    reopened = pull.state != news.state == "open"

    pull.state, pull.head_sha, pull.head_ref = news.state, news.head_sha, news.head_ref
    pull.draft, pull.from_fork, pull.updated_at = news.draft, news.from_fork, news.updated_at
    pull.revision = tx.next_serial()
    tx.put(pull)

    trigger_id = pull.trigger_id
    if ending:
        pull.belief, pull.mergeability, pull.trigger_id = None, "unknown", None
    for event, change in changes:
        emit(tx, event, repository, pull_view(pull, repository.name), change)
    if trigger_id and ending:
        triggers.end(tx, repository, trigger_id, ending)
    elif trigger_id:
        triggers.refresh(tx, pull, trigger_id)
    if delivery and pull.state == "open" and (ending or reopened):
        _enqueue_check(tx, repository, pull)


def _record_move(
    tx: Transaction, pull: Pull, before: str, news: PullDetails, *, inferred: bool
) -> None:
    move = HeadMove(
        id=tx.next_serial(),
        earlier_id=pull.last_move_id,
        repository_id=pull.repository_id,
        number=pull.number,
        at=news.updated_at,
        before=before,
        after=news.head_sha,
        source=tx.cause.source,
        inferred=inferred,
    )
    tx.append(move)
    pull.last_move_id = move.id
    tx.put(pull)


def _watch_base(tx: Transaction, pull: Pull) -> None:
    if not tx.get(BaseBranch, (pull.repository_id, pull.base_ref)):
        tx.put(BaseBranch(repository_id=pull.repository_id, name=pull.base_ref))


def _retry(tx: Transaction, repository: Repository, pull: Pull, error: str) -> None:
    _enqueue_check(tx, repository, pull, backoff(pull.failures, longest=900))
    pull.failures, pull.last_error = pull.failures + 1, error


def _enqueue_check(tx: Transaction, repository: Repository, pull: Pull, delay: float = 0) -> None:
    pull.check_due_at = tx.now + delay
    tx.put(pull)
    priority = Priority.SWEEP if tx.cause.priority == Priority.SWEEP else Priority.CONFLICTS
    enqueue(tx, "conflicts", repository, priority, delay=delay)
