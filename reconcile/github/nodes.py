"""Reading many things in each GraphQL query, and fewer when GitHub finds a query too heavy."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Any, Protocol

from msgspec import Struct

from reconcile.github.client import Client, shaped
from reconcile.github.failures import (
    GraphQLError,
    TooHeavy,
    Transient,
    UnexpectedShape,
    first_message,
    is_about_permission,
)

# When this many things in a row fail by themselves, GitHub is taken to be down.
OUTAGE_AFTER = 3


class Node(Struct, rename="camel"):
    pass


class PageInfo(Node):
    has_next_page: bool
    end_cursor: str | None = None


class Connection[N](Node):
    page_info: PageInfo
    nodes: list[N | None] | None


class _Nodes(Struct):
    nodes: list[Any]


class Unreadable(Transient):
    """GitHub answered null for one thing, and perhaps said why. That is never "it is gone"."""

    def __init__(self, errors: Sequence[GraphQLError]) -> None:
        super().__init__(f"GitHub could not read it: {first_message(errors)}")
        # FORBIDDEN is also how an IP allow list answers, which says nothing about the thing.
        self.is_hidden = any(
            error.type == "NOT_FOUND" or is_about_permission(error.message) for error in errors
        )


class HasNodeId(Protocol):
    @property
    def node_id(self) -> str: ...


async def read_nodes[N, S: HasNodeId](
    client: Client, query: str, shape: type[N], things: Sequence[S], most: int, **variables: Any
) -> AsyncIterator[tuple[S, N | Transient, list[GraphQLError]]]:
    """Each thing with its node or its failure, and the errors that concern it."""
    sizes = client.identity.batch_sizes
    size, position, has_retried = sizes.get(query, most), 0, False
    # Keyed by the client's count of answered queries, so that any success starts the count anew.
    failures_in_a_row: Counter[int] = Counter()
    while batch := things[position : position + size]:
        try:
            nodes = await read_batch(client, query, shape, batch, **variables)
        except TooHeavy as failure:
            # A 502 can also be a passing fault, so even a lone thing gets a second try.
            if len(batch) > 1 or not has_retried:
                size, has_retried = max(1, len(batch) // 2), True
                continue
            failures_in_a_row[client.queries_answered] += 1
            if failures_in_a_row[client.queries_answered] == OUTAGE_AFTER:
                raise
            # This one thing made the query too heavy, so the rest can share queries again.
            size = sizes.get(query, most)
            yield batch[0], failure, []
        else:
            if size < sizes.get(query, most):
                # One passing 502 on a tiny batch must not shrink every later batch to match.
                sizes[query] = max(size, most // 4)
            for thing, (node, errors) in zip(batch, nodes, strict=True):
                yield thing, node, errors
        position += len(batch)


async def read_batch[N](
    client: Client, query: str, shape: type[N], things: Sequence[HasNodeId], **variables: Any
) -> list[tuple[N | Transient, list[GraphQLError]]]:
    """One query, which is not split if GitHub finds it too heavy."""
    ids = [thing.node_id for thing in things]
    answer, errors = await client.graphql(query, _Nodes, ids=ids, **variables)
    if len(answer.nodes) != len(things):
        raise Transient("GitHub answered for other nodes than were asked for")
    found = []
    for index, node in enumerate(answer.nodes):
        own = [error for error in errors if (error.path or [])[:2] in ([], ["nodes", index])]
        found.append((_node_or_failure(node, shape, own), own))
    return found


def _node_or_failure[N](node: Any, shape: type[N], errors: list[GraphQLError]) -> N | Transient:
    if node is None:
        return Unreadable(errors)
    try:
        return shaped(node, shape)
    except UnexpectedShape as failure:
        return failure
