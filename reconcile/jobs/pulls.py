"""Finding open pull requests, and checking those that may have begun or ceased to conflict."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence

from reconcile.concurrency import map_concurrently
from reconcile.conflicts.judge import Judge, Read, repository_news
from reconcile.conflicts.mergeability import FIELDS, PullNode
from reconcile.conflicts.nudge import nudge, with_answer_of
from reconcile.context import JobContext
from reconcile.github.failures import GraphQLError, TooHeavy, Transient
from reconcile.github.nodes import Connection, Node, Unreadable, read_batch, read_nodes
from store.apply.pull_order import pushed_since_read
from store.facts import Fact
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
# Merges wait for this many reads, to share their queries with any that those call for.
READS_BEFORE_MERGING = 500
REPOSITORIES_MERGED_AT_ONCE = 4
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


class _Reads:
    """Turns a job's reads into facts: at once, or in batches where they need a merge."""

    def __init__(self, context: JobContext, judge: Judge) -> None:
        self._context, self._judge = context, judge
        self._unmerged: defaultdict[int, list[Read]] = defaultdict(list)
        self._count = 0

    async def add(self, repository: Repository, read: Read) -> None:
        await self._context.add_facts(repository.id, *repository_news(repository, read.node))
        if self._judge.needs_github(repository, read):
            self._unmerged[repository.id].append(read)
        else:
            await self._context.add_facts(repository.id, *await self._facts(repository, [read]))
        self._count += 1
        if self._count % READS_BEFORE_MERGING == 0:
            await self.merge()

    async def merge(self) -> None:
        unmerged, self._unmerged = self._unmerged, defaultdict(list)

        async def merge_in(repository: Repository) -> None:
            facts = await self._facts(repository, unmerged[repository.id])
            await self._context.add_facts(repository.id, *facts)
            # A trigger need not wait for other repositories' merges.
            await self._context.checkpoint(repository.id)

        repositories = [each for each in self._context.lease.repositories if each.id in unmerged]
        await map_concurrently(merge_in, repositories, REPOSITORIES_MERGED_AT_ONCE)

    async def _facts(self, repository: Repository, reads: Sequence[Read]) -> list[Fact]:
        return [each.fact for each in await self._judge.judge(repository, reads)]


async def check(context: JobContext) -> None:
    """Ask about the pull requests that are due, and only those."""
    repositories = {each.id: each for each in context.lease.repositories}
    ids = list(repositories)
    for repository_id in ids:
        await context.add_facts(repository_id, ClaimsDue(repository_id))
    due = await context.store.scan(checks.next_pass, ids, context.clock() + DUE_SLACK_SECONDS)
    branches = await context.store.scan(pulls.base_branches, ids)
    reads = _Reads(
        context, Judge(context.client, branches, context.settle_seconds, random.random())
    )
    idle = {pull.node_id for pull in due.in_turn}
    nudged = await nudge(context, repositories, due.at_once)
    asked = due.at_once + due.in_turn
    async for pull, node, errors in read_nodes(context.client, CHECK, PullNode, asked, FULL_PAGE):
        if isinstance(node, Transient):
            await _unreadable(context, pull, node)
        elif node.is_spoilt_by(errors):
            await _unreadable(context, pull, Unreadable(errors))
        else:
            eager = _is_eager(context) and pull.node_id not in idle
            node = with_answer_of(nudged.get(pull.node_id), node)
            read = Read(pull, node, eager, was_nudged=pull.node_id in nudged)
            await reads.add(repositories[pull.repository_id], read)
    await reads.merge()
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
    ids = list(context.lease.subjects)
    stored: dict[int, dict[int, Pull]] = {repository_id: {} for repository_id in ids}
    for pull in await context.store.scan(pulls.still_open, ids):
        stored[pull.repository_id][pull.number] = pull
    if context.is_withheld("pull_requests"):
        # The access report says what is missing, and accepting it asks for this sweep again.
        for repository_id in filter(stored.get, ids):
            context.set_outcome(repository_id, Failed(NOT_GRANTED, retry=False))
        return
    branches = await context.store.scan(pulls.base_branches, ids)
    reads = _Reads(
        context, Judge(context.client, branches, context.settle_seconds, random.random())
    )

    first = min(_page_size(context), PULLS_IN_A_LISTING // len(ids))
    async for repository, page, errors in read_nodes(
        context.client,
        LISTING,
        _Listing,
        context.lease.repositories,
        REPOSITORIES_IN_A_QUERY,
        first=first,
    ):
        unlisted = stored[repository.id]
        try:
            async for node in _open_pulls(context, repository, page, errors, first):
                earlier = unlisted.pop(node.number, None)
                await reads.add(repository, Read(earlier, node, _is_eager(context)))
        except Transient as failure:
            await context.unreadable(repository.id, failure)
            unlisted = {}
        await reads.merge()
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
        context.set_outcome(pull.repository_id, Failed(str(failure), retry=False))
