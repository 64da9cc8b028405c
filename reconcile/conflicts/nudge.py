"""Asking through REST about pull requests that GraphQL keeps calling UNKNOWN."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ingest.events.pulls import Base, Head
from reconcile.concurrency import map_concurrently
from reconcile.conflicts.decision import needs_nudge
from reconcile.conflicts.judge import Read
from reconcile.context import REST_CALLS_AT_ONCE, JobContext, path_of
from reconcile.github.failures import GitHubError
from store.tables.pulls import Pull
from store.vocabulary import Priority

ROUTE = "/repos/{owner}/{repo}/pulls/{pull_number}"
MOST_IN_A_PASS = 20


class _RestPull(Struct):
    head: Head
    base: Base
    mergeable: bool | None


def longest_unknown(pulls: Sequence[Pull], now: float) -> set[str]:
    """The node ids of those to nudge in this pass, if GraphQL says UNKNOWN once more."""
    waiting = [
        (pull.belief.nudged_at, pull.node_id)
        for pull in pulls
        if pull.belief and needs_nudge(pull.belief, now)
    ]
    return {node_id for _, node_id in sorted(waiting)[:MOST_IN_A_PASS]}


async def nudge(context: JobContext, reads: Sequence[Read]) -> list[Read]:
    """The same reads, with REST's answer where it has one for that head and base branch."""
    # Pull requests can be stuck for hours, so this must leave quota for the merges.
    priority = max(context.lease.priority, Priority.REQUESTED)
    client = context.github.installation(context.lease.installation_id, None, priority)

    async def ask(read: Read) -> Read:
        read, node = read._replace(was_nudged=True), read.node
        path = path_of(node.repository.name_with_owner)
        try:
            rest = await client.get_uncached(ROUTE, _RestPull, pull_number=node.number, **path)
        except GitHubError:
            # GraphQL's answer is still good, and it is asked again in any case.
            return read
        is_same = (rest.head.sha, rest.base.ref) == (node.head_ref_oid, node.base_ref_name)
        if is_same and rest.mergeable is not None:
            node = replace(node, mergeable="MERGEABLE" if rest.mergeable else "CONFLICTING")
        return read._replace(node=node)

    return await map_concurrently(ask, reads, REST_CALLS_AT_ONCE)
