"""Our merge beside GitHub's answer, on a few open pull requests. It stores nothing."""

from msgspec import Struct

from reconcile.conflicts.git_objects import GitObjects
from reconcile.conflicts.merge_bases import Pair
from reconcile.conflicts.mergeability import FIELDS, PullNode
from reconcile.conflicts.proof import merge_all
from reconcile.github.client import Client
from reconcile.github.failures import GitHubError
from reconcile.github.nodes import Node, Unreadable
from store.vocabulary import Mergeability

QUERY = (
    """
query Sample($repository: ID!) {
  node(id: $repository) {
    ... on Repository {
      pullRequests(states: OPEN, first: 30, orderBy: {field: UPDATED_AT, direction: DESC}) {
        nodes { ...Pull }
      }
    }
  }
}"""
    + FIELDS
)


class _Pulls(Node):
    nodes: list[PullNode | None] | None


class _Repository(Node):
    pull_requests: _Pulls


class _Answer(Node):
    node: _Repository | None


class Opinion(Struct):
    number: int
    github: Mergeability
    # "unknown" if the merge could not be made, and then `error` says why.
    ours: Mergeability
    error: str | None = None


async def compare_with_github(
    client: Client, repository_id: int, node_id: str, name: str, most: int = 5
) -> list[Opinion]:
    """For recent pull requests on which GitHub has a definite answer, conflicting ones first."""
    answer, errors = await client.graphql(QUERY, _Answer, repository=node_id)
    if answer.node is None:
        raise Unreadable(errors)
    decided = [
        (node, Pair(node.head_ref_oid, node.base_tip))
        for node in answer.node.pull_requests.nodes or []
        if node and node.base_tip and node.answer != "unknown"
    ]
    sample = sorted(decided, key=lambda each: each[0].answer != "conflicting")[:most]
    objects = GitObjects(client, repository_id, node_id, name)
    merges = await merge_all(objects, {pair for _, pair in sample})
    opinions = []
    for node, pair in sample:
        if isinstance(merge := merges[pair], GitHubError):
            opinions.append(Opinion(node.number, node.answer, "unknown", str(merge)))
        else:
            ours: Mergeability = "conflicting" if merge.conflicting_files else "mergeable"
            opinions.append(Opinion(node.number, node.answer, ours))
    return opinions
