"""Pull requests: their heads, their bases, and when each needs a conflict check."""

import msgspec

from store.apply import recency, triggers
from store.apply.feed import emit
from store.apply.handlers import Rows, handles
from store.apply.pull_order import (
    BEHIND_ITS_WEBHOOKS,
    Ordering,
    compare,
    lag_seconds_left,
    read_lags,
    read_ties,
    was_replaced,
)
from store.backoff import backoff
from store.db.transaction import Transaction
from store.facts.pulls import (
    BranchPushed,
    ChecksDone,
    Judgement,
    PullDelivered,
    PullDetails,
    PullRead,
    PullUnlisted,
    PullUnreadable,
)
from store.queries import checks
from store.queries.operations import pruned_before
from store.queries.pulls import with_trigger_on_head
from store.queue.work import enqueue
from store.tables.installations import Repository
from store.tables.pulls import Branch, HeadMove, Pull
from store.tables.queue import Work
from store.views.pulls import pull_view
from store.vocabulary import EndReason, EventType, Priority

READING_PULLS = ("conflicts", "pulls")
REREAD_SECONDS = 0.5


def _rows_needed(fact: PullDelivered | PullRead) -> Rows:
    return (Pull, (fact.repository_id, fact.pull.number)), (Work, ("conflicts", fact.repository_id))


@handles(PullDelivered, preload=_rows_needed)
def delivered(tx: Transaction, fact: PullDelivered) -> None:
    repository = tx.one(Repository, fact.repository_id)
    news = fact.pull
    pull = tx.get(Pull, (repository.id, news.number))
    if pull is None and news.updated_at < pruned_before(tx):
        # It may have been closed and pruned since.
        if news.state == "open":
            enqueue(tx, "pulls", repository)
        return
    if pull is None or pull.inherited:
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
    repository, news = tx.one(Repository, fact.repository_id), fact.pull
    assert tx.cause.is_read, "only a read of GitHub may open a trigger"
    if not recency.may_store_read(tx, repository):
        return
    pull = tx.get(Pull, (repository.id, news.number))
    if pull is None or pull.inherited:
        pull = _introduce(tx, repository, news)
    elif pull.revision > tx.cause.start_serial:
        _enqueue_check(tx, repository, pull)
        return
    elif read_lags(pull, news, tx.now) or fact.head_tip == pull.head_sha != news.head_sha:
        _retry(tx, repository, pull, BEHIND_ITS_WEBHOOKS)
        return
    elif read_ties(pull, news):
        pull.tied_at = tx.now
    # An earlier date would let old deliveries apply again, so only one in the future gives way.
    updated_at = max(news.updated_at, min(pull.updated_at, tx.now // 1))
    _change(tx, repository, pull, msgspec.structs.replace(news, updated_at=updated_at))
    pull.base_sha, pull.base_revision = fact.base_tip, tx.cause.start_serial
    pull.checked_at, pull.check_due_at = tx.now, None
    pull.failures, pull.last_error = 0, None
    # Within one second no date exposes a lagging read, so one more follows when none can lag.
    pauses = [lag_seconds_left(pull.tied_at, tx.now)]
    if pull.state == "open":
        judgement = _unless_outrun(tx, pull, fact.judgement)
        _record(tx, repository, pull, judgement)
        pauses.append(judgement.ask_again_in or 0)
    if any(pauses):
        _enqueue_check(tx, repository, pull, min(filter(None, pauses)))
    tx.put(pull)


@handles(PullUnreadable)
def unreadable(tx: Transaction, fact: PullUnreadable) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if pull := tx.get(Pull, (repository.id, fact.number)):
        if fact.is_hidden and pull.revision <= tx.cause.start_serial:
            _record(tx, repository, pull, Judgement("access_lost"))
            pull.base_revision, pull.revision = tx.cause.start_serial, tx.next_serial()
        _retry(tx, repository, pull, fact.error)


@handles(PullUnlisted)
def unlisted(tx: Transaction, fact: PullUnlisted) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if pull := tx.get(Pull, (repository.id, fact.number)):
        _enqueue_check(tx, repository, pull)


@handles(ChecksDone)
def checks_done(tx: Transaction, fact: ChecksDone) -> None:
    repository = tx.one(Repository, fact.repository_id)
    if due_at := checks.next_check_due(tx, repository.id):
        enqueue(tx, "conflicts", repository, delay=due_at - tx.now)
    if fact.has_backlog:
        enqueue(tx, "conflicts", repository, delay=checks.TURN_SECONDS)


def _rows_of_push(fact: BranchPushed) -> Rows:
    reads = ((Work, (kind, fact.repository_id)) for kind in READING_PULLS)
    return (Branch, (fact.repository_id, fact.branch)), *reads


@handles(BranchPushed, preload=_rows_of_push)
def branch_pushed(tx: Transaction, fact: BranchPushed) -> None:
    # One row for the branch, however many pull requests target it.
    branch = tx.get(Branch, (fact.repository_id, fact.branch))
    if branch is None:
        # It matters only if it is the head of a pull request that is being merged just now.
        reads = (tx.get(Work, (kind, fact.repository_id)) for kind in READING_PULLS)
        if not any(work and work.lease for work in reads):
            return
        branch = Branch(repository_id=fact.repository_id, name=fact.branch)
    repository = tx.one(Repository, fact.repository_id)
    branch.previous_sha, branch.pushed_sha, branch.pushed_at = fact.before, fact.after, tx.now
    branch.revision = tx.next_serial()
    if not fact.is_fast_forward:
        branch.forced_revision = branch.revision
    if branch.is_head:
        pulls = with_trigger_on_head(tx, repository.id, branch.name)
        branch.is_head = bool(pulls)
        for pull in pulls:
            # Any other push may be old news, and a deletion closes the pull request.
            if fact.after and fact.before == pull.head_sha:
                _record(tx, repository, pull, Judgement("head_moved"))
            pull.revision = tx.next_serial()
            _enqueue_check(tx, repository, pull)
    tx.put(branch)
    enqueue(tx, "conflicts", repository, Priority.CONFLICTS)


def _unless_outrun(tx: Transaction, pull: Pull, judgement: Judgement) -> Judgement:
    """No trigger opens for commits that a push has replaced while they were being merged."""
    merge, began = judgement.merge, tx.cause.start_serial
    if judgement.trigger != "open" or merge is None or pull.trigger_id:
        return judgement
    head = None if pull.from_fork else tx.get(Branch, (pull.repository_id, pull.head_ref))
    base = tx.get(Branch, (pull.repository_id, pull.base_ref))
    put_off = Judgement("leave", judgement.belief, merge=merge)
    if was_replaced(head, merge.head_sha, began):
        return msgspec.structs.replace(put_off, ask_again_in=REREAD_SECONDS)
    # The push has asked for another check. That one counts, or a busy base would never get any.
    if was_replaced(base, merge.base_sha, began) and not pull.was_outrun:
        pull.was_outrun = True
        return put_off
    return judgement


def _record(tx: Transaction, repository: Repository, pull: Pull, judgement: Judgement) -> None:
    pull.belief, pull.mergeability = judgement.belief, judgement.mergeability
    pull.merge, pull.disputed = judgement.merge, judgement.disputed
    pull.last_error = judgement.error
    pull.was_outrun &= judgement.trigger == "leave"
    if judgement.trigger == "open":
        assert judgement.merge is not None
        triggers.open_or_renew(tx, repository, pull, judgement.merge)
        if not pull.from_fork:
            _watch(tx, pull, pull.head_ref, as_head=True)
    elif judgement.trigger != "leave" and pull.trigger_id:
        triggers.end(tx, repository, pull.trigger_id, judgement.trigger)
        pull.trigger_id = None


def _introduce(
    tx: Transaction, repository: Repository, news: PullDetails, moved_from: str | None = None
) -> Pull:
    pull = Pull(repository_id=repository.id, **msgspec.structs.asdict(news))
    pull.head_sha, pull.heard_at = moved_from or news.head_sha, tx.now
    if inherited := tx.get(Pull, (repository.id, news.number)):
        pull.last_move_id = inherited.last_move_id
        # Found closed, it may never have been open under this owner.
        pull.inherited = tx.cause.is_read and pull.state != "open"
    _watch(tx, pull, pull.base_ref)
    event: EventType = "pull_request.opened" if pull.state == "open" else "pull_request.closed"
    view = pull_view(pull, repository.name)
    emit(tx, event, repository, view, initial=tx.cause.is_read, for_tenants=not pull.inherited)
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
        _watch(tx, pull, pull.base_ref)
    # An announced move counts even if it lands on the stored head: the head left and came back.
    if announced_from or pull.head_sha != news.head_sha:
        before = announced_from or pull.head_sha
        changes.append(("pull_request.head_moved", (before, news.head_sha)))
        _record_move(tx, pull, before, news, inferred=announced_from is None)
        pull.previous_head_sha, pull.head_moved_at, ending = before, tx.now, "head_moved"
    if reopened := pull.state != news.state == "open":
        changes.append(("pull_request.reopened", (pull.state, news.state)))
        _watch(tx, pull, pull.base_ref)
    elif news.state != "open" and news.state != pull.state:
        changes.append(("pull_request.closed", (pull.state, news.state)))
        ending = news.state
    if news.updated_at > pull.updated_at:
        pull.heard_at = tx.now

    pull.state, pull.head_sha, pull.head_ref = news.state, news.head_sha, news.head_ref
    pull.draft, pull.from_fork, pull.updated_at = news.draft, news.from_fork, news.updated_at
    pull.author, pull.revision = news.author, tx.next_serial()
    tx.put(pull)

    trigger_id = pull.trigger_id
    if ending:
        pull.belief, pull.mergeability, pull.trigger_id = None, "unknown", None
        pull.merge, pull.disputed, pull.was_outrun = None, False, False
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


def _watch(tx: Transaction, pull: Pull, name: str, *, as_head: bool = False) -> None:
    """From now on, pushes to this branch are noted."""
    branch = tx.get(Branch, (pull.repository_id, name))
    if branch is None:
        tx.put(Branch(repository_id=pull.repository_id, name=name, is_head=as_head))
    elif as_head and not branch.is_head:
        branch.is_head = True
        tx.put(branch)


def _retry(tx: Transaction, repository: Repository, pull: Pull, error: str) -> None:
    _enqueue_check(tx, repository, pull, backoff(pull.failures, longest=900))
    pull.failures, pull.last_error = pull.failures + 1, error


def _enqueue_check(tx: Transaction, repository: Repository, pull: Pull, delay: float = 0) -> None:
    pull.check_scheduled_at, pull.check_due_at = tx.now, tx.now + delay
    tx.put(pull)
    priority = Priority.SWEEP if tx.cause.priority == Priority.SWEEP else Priority.CONFLICTS
    enqueue(tx, "conflicts", repository, priority, delay=delay)
