"""Finding open pull requests, and checking those that may have begun or ceased to conflict."""

import math
from collections import Counter
from collections.abc import AsyncIterator

from reconcile.conflicts.batch import ReadBatch
from reconcile.conflicts.judge import Read
from reconcile.conflicts.mergeability import FIELDS, PullNode
from reconcile.conflicts.nudge import longest_unknown, nudge
from reconcile.context import JobContext
from reconcile.github.failures import GraphQLError, TooHeavy, Transient
from reconcile.github.nodes import Connection, Node, Unreadable, read_batch, read_nodes
from store.apply.pull_order import pushed_since_read
from store.facts.pulls import ChecksDone, ClaimsDue, PullUnlisted, PullUnreadable
from store.facts.reads import LookAgain
from store.queries import checks, pulls
from store.queue.leases import Done, Failed
from store.tables.installations import Repository
from store.tables.pulls import Pull
from store.vocabulary import Priority

REPOSITORIES_IN_A_QUERY = 25
PULLS_IN_A_LISTING = 500
FULL_PAGE = 100
PAGE_SIZE = "page of pull requests"
# Pull requests due within this of each other share a query.
DUE_SLACK_SECONDS = 0.1
# After base pushes a repository rests this long for each query, so a burst costs few passes.
COOLDOWN_SECONDS = 0.1
NOT_GRANTED = "the installation has not granted the pull_requests permission"

CHECK = "query Check($ids: [ID!]!) { nodes(ids: $ids) { ...Pull } }" + FIELDS
LISTING = (
    """
query Listing($ids: [ID!]!, $first: Int!, $after: String) {
  nodes(ids: $ids) {
    ... on Repository {
      pullRequests(states: OPEN, first: $first, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { ...Pull }
      }
    }
  }
}"""
    + FIELDS
)


class _Listing(Node):
    pull_requests: Connection[PullNode]


async def check(context: JobContext) -> None:
    """Ask about the pull requests that are due, and only those."""
    repositories = {each.id: each for each in context.lease.repositories}
    ids = list(repositories)
    for repository_id in ids:
        await context.add_facts(repository_id, ClaimsDue(repository_id))
    due = await context.store.scan(checks.next_pass, ids, context.clock() + DUE_SLACK_SECONDS)
    branches = await context.store.scan(pulls.branches, ids)
    batch = ReadBatch(context, branches)
    asked, idle = due.at_once + due.in_turn, {pull.node_id for pull in due.in_turn}
    overdue, stuck = longest_unknown(due.at_once, context.clock()), []
    async for pull, node, errors in read_nodes(context.client, CHECK, PullNode, asked, FULL_PAGE):
        if isinstance(node, Transient) or node.is_spoilt_by(errors):
            failure = node if isinstance(node, Transient) else Unreadable(errors)
            await _unreadable(context, pull, failure)
            continue
        eager = _is_eager(context) and pull.node_id not in idle
        read = Read(repositories[pull.repository_id], pull, node, eager)
        if pull.node_id in overdue and (node.state, node.answer) == ("OPEN", "unknown"):
            stuck.append(read)
        else:
            await batch.add(read)
    for read in await nudge(context, stuck):
        await batch.add(read)
    await batch.merge()
    pushed_under = Counter(
        pull.repository_id
        for pull in asked
        if pushed_since_read(branches.get((pull.repository_id, pull.base_ref)), pull)
    )
    for repository_id in ids:
        has_backlog = repository_id in due.backlogged
        await context.add_facts(repository_id, ChecksDone(repository_id, has_backlog))
        queries = math.ceil(pushed_under[repository_id] / FULL_PAGE)
        context.set_outcome(repository_id, Done(cooldown=queries * COOLDOWN_SECONDS))


async def sweep(context: JobContext) -> None:
    ids, repositories = list(context.lease.subjects), context.lease.repositories
    stored: dict[int, dict[int, Pull]] = {repository_id: {} for repository_id in ids}
    for pull in await context.store.scan(pulls.still_open, ids):
        stored[pull.repository_id][pull.number] = pull
    if context.is_withheld("pull_requests"):
        # The access report says what is missing, and accepting it asks for this sweep again.
        for repository_id in filter(stored.get, ids):
            context.set_outcome(repository_id, Failed(NOT_GRANTED, retry=False))
        return
    branches = await context.store.scan(pulls.branches, ids)
    batch = ReadBatch(context, branches)
    first = min(_page_size(context), PULLS_IN_A_LISTING // len(ids))
    async for repository, page, errors in read_nodes(
        context.client, LISTING, _Listing, repositories, REPOSITORIES_IN_A_QUERY, first=first
    ):
        unlisted = stored[repository.id]
        try:
            async for node in _open_pulls(context, repository, page, errors, first):
                earlier = unlisted.pop(node.number, None)
                await batch.add(Read(repository, earlier, node, _is_eager(context)))
        except Transient as failure:
            await context.unreadable(repository.id, failure)
            unlisted = {}
        await batch.merge()
        await context.add_facts(repository.id, *(PullUnlisted(repository.id, n) for n in unlisted))
        context.set_outcome(repository.id, Done())


async def _open_pulls(
    context: JobContext,
    repository: Repository,
    page: _Listing | Transient,
    errors: list[GraphQLError],
    size: int,
) -> AsyncIterator[PullNode]:
    """Those on a first page, which was asked for in this `size`, and on the pages after it."""
    after, most = None, _page_size(context)
    while True:
        if isinstance(page, _Listing):
            if most < _page_size(context):
                context.client.identity.batch_sizes[PAGE_SIZE] = max(most, FULL_PAGE // 4)
            for node in _readable(context, repository, page, errors):
                yield node
            if not page.pull_requests.page_info.has_next_page:
                return
            after = page.pull_requests.page_info.end_cursor
        elif isinstance(page, TooHeavy) and size > 1:
            most = min(most, size // 2)
        else:
            raise page
        size = most
        try:
            [(page, errors)] = await read_batch(
                context.client, LISTING, _Listing, [repository], first=size, after=after
            )
        except TooHeavy as failure:
            page = failure


def _is_eager(context: JobContext) -> bool:
    """A sweep meets thousands of answers that may be stale, and expects none to change."""
    return context.lease.priority < Priority.SWEEP


def _page_size(context: JobContext) -> int:
    return context.client.identity.batch_sizes.get(PAGE_SIZE, FULL_PAGE)


def _readable(
    context: JobContext, repository: Repository, page: _Listing, errors: list[GraphQLError]
) -> list[PullNode]:
    """A stored pull request that is left out here counts as unlisted, and is read by itself."""
    if page.pull_requests.nodes is None:
        raise Unreadable(errors)
    nodes = dict(enumerate(page.pull_requests.nodes))
    for error in errors:
        failure = Unreadable([error])
        match error.path:
            case ["nodes", _, "pullRequests", "nodes", int(position), *field]:
                if (node := nodes.get(position)) and not node.is_spoilt_by([error]):
                    continue
                nodes.pop(position, None)
                if field or not failure.is_hidden:
                    context.set_outcome(
                        repository.id, Failed(str(failure), retry=not failure.is_hidden)
                    )
            case _:
                raise failure
    return list(filter(None, nodes.values()))


async def _unreadable(context: JobContext, pull: Pull, failure: Transient) -> None:
    is_hidden = isinstance(failure, Unreadable) and failure.is_hidden
    fact = PullUnreadable(pull.repository_id, pull.number, str(failure), is_hidden)
    await context.add_facts(pull.repository_id, fact)
    if is_hidden:
        # GitHub hides single pull requests, such as spam. That is no failure of the job.
        await context.add_facts(pull.repository_id, LookAgain("repository", pull.repository_id))
    else:
        # The pull request has its own retry.
        context.set_outcome(pull.repository_id, Failed(str(failure), retry=False))
