"""Reading many things in each GraphQL query, and fewer when GitHub finds a query too heavy."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Generic, Protocol, TypeVar, cast

from msgspec import Struct

from reconcile.github.client import Client
from reconcile.github.failures import GraphQLError, TooHeavy, Transient, excerpt

N = TypeVar("N")

# Single things that fail in a row before we blame GitHub rather than the things.
OUTAGE_AFTER = 3


class Node(Struct, rename="camel"):
    pass


class PageInfo(Node):
    has_next_page: bool
    end_cursor: str | None = None


class Connection(Node, Generic[N]):
    page_info: PageInfo
    nodes: list[N | None]


class _Nodes(Struct, Generic[N]):
    nodes: list[N | None]


class Unreadable(Transient):
    """GitHub answered null for one thing, and perhaps said why. That is never "it is gone"."""

    def __init__(self, errors: Sequence[GraphQLError]) -> None:
        super().__init__(
            f"GitHub could not read it: {excerpt(errors[0].message) if errors else '?'}"
        )
        self.is_hidden = any(error.type in ("NOT_FOUND", "FORBIDDEN") for error in errors)


class HasNodeId(Protocol):
    @property
    def node_id(self) -> str: ...


S = TypeVar("S", bound=HasNodeId)


async def read_nodes(
    client: Client, query: str, shape: type[N], things: Sequence[S], most: int, **variables: Any
) -> AsyncIterator[tuple[S, N | Transient, list[GraphQLError]]]:
    """Each thing with its node or its failure, and the errors that concern it."""
    sizes = client.identity.batch_sizes
    size, position, failures = sizes.get(query, most), 0, 0
    while batch := things[position : position + size]:
        ids = [thing.node_id for thing in batch]
        try:
            answer, errors = await client.graphql(query, _nodes_of(shape), ids=ids, **variables)
        except TooHeavy as failure:
            if len(batch) > 1:
                size = len(batch) // 2
                continue
            if (failures := failures + 1) == OUTAGE_AFTER:
                raise
            # This one thing was the weight, so the rest may travel together again.
            sizes.pop(query, None)
            size = most
            yield batch[0], failure, []
        else:
            failures = 0
            if size < sizes.get(query, most):
                sizes[query] = size
            if len(answer.nodes) != len(batch):
                raise Transient("GitHub answered for other nodes than were asked for")
            for index, (thing, node) in enumerate(zip(batch, answer.nodes, strict=True)):
                own = [
                    error for error in errors if (error.path or [])[:2] in ([], ["nodes", index])
                ]
                yield thing, Unreadable(own) if node is None else node, own
        position += len(batch)


def _nodes_of(shape: type[N]) -> type[_Nodes[N]]:
    return cast(type[_Nodes[N]], cast(Any, _Nodes)[shape])
