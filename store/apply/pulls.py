"""Pull requests: their heads, their bases, and when each needs a conflict check."""

import msgspec

from store import facts
from store.apply import triggers
from store.facts import PullDetails
from store.feed import emit
from store.order import Standing, doubt_left, is_outrun, read_disputes, read_lags, standing
from store.queries.pulls import next_check_due
from store.queries.repositories import is_readable
from store.tables import BaseBranch, HeadMove, Pull, Repository
from store.transaction import Transaction
from store.views import pull_view
from store.vocabulary import EndReason, EventType, Priority
from store.work import ask, backoff


def delivered(tx: Transaction, fact: facts.PullDelivered) -> None:
    repository = tx.one(Repository, fact.repository_id)
    news = fact.pull
    pull = tx.get(Pull, (repository.id, news.number))
    if pull is None:
        _change(tx, repository, _introduce(tx, repository, news, fact.moved_from), news, fact)
        return
    verdict = standing(pull, news, fact.moved_from)
    if verdict is Standing.NEWER:
        _change(tx, repository, pull, news, fact)
    elif verdict is Standing.NEXT_MOVE:
        # Only the move is known to come later; the check that it asks for settles the rest.
        only_moved = msgspec.structs.replace(
            news, state=pull.state, base_ref=pull.base_ref, draft=pull.draft
        )
        _change(tx, repository, pull, only_moved, fact)
        pull.disputed_at = tx.now
        _ask_for_check(tx, repository, pull)
    else:
        if fact.moved_from:
            # History gains the move. The head stays where it is.
            _record_move(tx, pull, fact.moved_from, news, inferred=False)
        if verdict is Standing.DISPUTED:
            pull.revision = tx.next_serial()
            pull.disputed_at = tx.now
            _ask_for_check(tx, repository, pull)


def read(tx: Transaction, fact: facts.PullRead) -> None:
    repository = tx.one(Repository, fact.repository_id)
    assert tx.cause.ticket is not None, "only a read of GitHub may open a trigger"
    if not is_readable(tx, repository):
        return
    pull = tx.get(Pull, (repository.id, fact.pull.number))
    if pull is None:
        pull = _introduce(tx, repository, fact.pull)
    elif is_outrun(pull, fact, tx.cause.ticket):
        _ask_for_check(tx, repository, pull)
        return
    elif read_lags(pull, fact.pull, tx.now):
        _retry(tx, repository, pull, "GitHub's API is behind its webhooks")
        return
    elif read_disputes(pull, fact.pull):
        pull.disputed_at = tx.now
    _change(tx, repository, pull, fact.pull)
    pull.base_sha, pull.base_revision = fact.base_sha, tx.cause.ticket
    pull.checked_at, pull.check_due_at = tx.now, None
    pull.failures, pull.last_error = 0, None
    pauses = [doubt_left(pull, tx.now)]
    if pull.state == "open":
        pull.belief, pull.mergeability = fact.judgement.belief, fact.judgement.mergeability
        triggers.follow(tx, repository, pull)
        pauses.append(fact.judgement.ask_again_in or 0)
    if any(pauses):
        _ask_for_check(tx, repository, pull, min(filter(None, pauses)))
    tx.put(pull)


def unreadable(tx: Transaction, fact: facts.PullUnreadable) -> None:
    if pull := tx.get(Pull, (fact.repository_id, fact.number)):
        _retry(tx, tx.one(Repository, fact.repository_id), pull, fact.error)


def unlisted(tx: Transaction, fact: facts.PullUnlisted) -> None:
    repository = tx.one(Repository, fact.repository_id)
    _ask_for_check(tx, repository, tx.one(Pull, (repository.id, fact.number)))


def checks_done(tx: Transaction, fact: facts.ChecksDone) -> None:
    if due_at := next_check_due(tx, fact.repository_id):
        ask(tx, "conflicts", tx.one(Repository, fact.repository_id), delay=due_at - tx.now)


def branch_pushed(tx: Transaction, fact: facts.BranchPushed) -> None:
    # One row for the branch, however many pull requests target it.
    if branch := tx.get(BaseBranch, (fact.repository_id, fact.branch)):
        branch.pushed_sha, branch.revision = fact.sha, tx.next_serial()
        tx.put(branch)
        ask(tx, "conflicts", tx.one(Repository, fact.repository_id), Priority.CONFLICTS)


def _introduce(
    tx: Transaction, repository: Repository, news: PullDetails, moved_from: str | None = None
) -> Pull:
    pull = Pull(repository_id=repository.id, **msgspec.structs.asdict(news))
    pull.head_sha = moved_from or news.head_sha
    _watch_base(tx, pull)
    event: EventType = "pull_request.opened" if pull.state == "open" else "pull_request.closed"
    emit(tx, event, repository, pull_view(pull, repository.name))
    if pull.state == "open" and tx.cause.ticket is None:
        _ask_for_check(tx, repository, pull)
    return pull


def _change(
    tx: Transaction,
    repository: Repository,
    pull: Pull,
    news: PullDetails,
    delivery: facts.PullDelivered | None = None,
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
        triggers.mirror(tx, pull, trigger_id)
    if delivery and pull.state == "open" and (ending or reopened):
        _ask_for_check(tx, repository, pull)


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
    _ask_for_check(tx, repository, pull, backoff(pull.failures, longest=900))
    pull.failures, pull.last_error = pull.failures + 1, error


def _ask_for_check(tx: Transaction, repository: Repository, pull: Pull, delay: float = 0) -> None:
    pull.check_due_at = tx.now + delay
    tx.put(pull)
    priority = Priority.SWEEP if tx.cause.priority == Priority.SWEEP else Priority.CONFLICTS
    ask(tx, "conflicts", repository, priority, delay=delay)
