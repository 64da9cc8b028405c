"""Asking through REST about pull requests that GraphQL keeps calling UNKNOWN."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from reconcile.concurrency import map_concurrently
from reconcile.conflicts.decision import needs_nudge
from reconcile.conflicts.mergeability import PullNode
from reconcile.context import REST_CALLS_AT_ONCE, JobContext, path_of
from reconcile.github.failures import GitHubError
from store.tables.installations import Repository
from store.tables.pulls import Pull
from store.vocabulary import Priority

ROUTE = "/repos/{owner}/{repo}/pulls/{pull_number}"
MOST_IN_A_PASS = 20


class _Head(Struct):
    sha: str


class _Base(Struct):
    ref: str


class RestPull(Struct):
    head: _Head
    base: _Base
    mergeable: bool | None


async def nudge(
    context: JobContext, repositories: Mapping[int, Repository], pulls: Sequence[Pull]
) -> dict[str, RestPull | None]:
    """REST's answers by node id, for those that have waited longest. None where it gave none."""
    now = context.clock()
    waiting = [pull for pull in pulls if pull.state == "open" and needs_nudge(pull.belief, now)]
    waiting.sort(key=lambda pull: pull.belief.nudged_at if pull.belief else 0)
    # Pull requests can be stuck for hours, so this must leave quota for the merges.
    priority = max(context.lease.priority, Priority.REQUESTED)
    client = context.github.installation(context.lease.installation_id, None, priority)

    async def ask(pull: Pull) -> tuple[str, RestPull | None]:
        path = path_of(repositories[pull.repository_id].name) | {"pull_number": str(pull.number)}
        try:
            return pull.node_id, await client.get_uncached(ROUTE, RestPull, **path)
        except GitHubError:
            # The GraphQL read that follows reports whatever is wrong with the pull request.
            return pull.node_id, None

    return dict(await map_concurrently(ask, waiting[:MOST_IN_A_PASS], REST_CALLS_AT_ONCE))


def with_answer_of(rest: RestPull | None, node: PullNode) -> PullNode:
    """REST's answer stands in for an UNKNOWN about the same head and base branch."""
    if rest is None or rest.mergeable is None or node.answer != "unknown":
        return node
    if (rest.head.sha, rest.base.ref) != (node.head_ref_oid, node.base_ref_name):
        return node
    return replace(node, mergeable="MERGEABLE" if rest.mergeable else "CONFLICTING")
