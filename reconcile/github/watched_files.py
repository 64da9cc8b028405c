"""What GraphQL shows of the watched files on a default branch."""

import json
from functools import cache
from typing import Any, NamedTuple

from reconcile.github.client import shaped
from reconcile.github.failures import GraphQLError
from reconcile.github.nodes import Node, Unreadable
from store.facts.files import FilesRead
from store.scalars import Text
from store.tables.files import FileVersion

LARGEST_FILE_BYTES = 100_000
REGULAR_MODES = (0o100644, 0o100755)

_IDS_QUERY = "query Files($ids: [ID!]!) { nodes(ids: $ids) { ...WatchedFiles } }"
# HEAD may have moved meanwhile, but each text is checked against the blob id that is wanted.
TEXT_QUERY = """
query FileText($ids: [ID!]!, $expression: String!) {
  nodes(ids: $ids) {
    ... on Repository { object(expression: $expression) { ... on Blob { text } } }
  }
}"""


@cache
def fragment(paths: tuple[str, ...]) -> str:
    """Defines `WatchedFiles`, for a query whose nodes are repositories."""
    entries = "".join(
        f" f{n}: file(path: {json.dumps(path, ensure_ascii=False)}) {{ oid mode size }}"
        for n, path in enumerate(paths)
    )
    commit = f"target {{ ... on Commit {{ oid{entries} }} }}"
    return (
        "\nfragment WatchedFiles on Repository "
        f"{{ nameWithOwner isEmpty watched: defaultBranchRef {{ name {commit} }} }}"
    )


def query(paths: tuple[str, ...]) -> str:
    return _IDS_QUERY + fragment(paths)


class _Entry(Node):
    oid: Text
    mode: int
    size: int


class _Commit(Node):
    oid: Text


class _Branch(Node):
    name: Text
    # The commit's id, and an entry under each path's alias.
    target: dict[str, Any] | None


class WatchedNode(Node, kw_only=True):
    name_with_owner: Text
    is_empty: bool
    watched: _Branch | None = None


class _Blob(Node):
    text: str | None = None


class TextNode(Node):
    object: _Blob | None


class Answer(NamedTuple):
    node: WatchedNode
    errors: list[GraphQLError]


def without_texts(
    repository_id: int, answer: Answer, paths: tuple[str, ...], read_at: float
) -> FilesRead:
    name, branch = answer.node.name_with_owner, answer.node.watched
    # A missing file is null with NOT_FOUND at its own path. Any other error leaves a doubt.
    errors = [
        error
        for error in answer.errors
        if not error.path or (error.path[2:3] == ["watched"] and not _is_missing_file(error))
    ]
    if answer.node.is_empty and branch is None and not errors:
        return FilesRead(repository_id, name, read_at, None, None, dict.fromkeys(paths), {})
    if errors or branch is None or branch.target is None:
        raise Unreadable(errors)
    commit = branch.target
    versions = {path: _version(commit.get(f"f{n}", {})) for n, path in enumerate(paths)}
    tip = shaped(commit, _Commit).oid
    return FilesRead(repository_id, name, read_at, branch.name, tip, versions, {})


def _is_missing_file(error: GraphQLError) -> bool:
    return error.type == "NOT_FOUND" and len(error.path or ()) == 5


def _version(node: object) -> FileVersion | None:
    if node is None:
        return None
    entry, problem = shaped(node, _Entry), None
    if entry.mode not in REGULAR_MODES:
        problem = "is a folder, a link or a submodule"
    elif entry.size > LARGEST_FILE_BYTES:
        problem = f"has {entry.size:,} bytes, and the limit is {LARGEST_FILE_BYTES:,}"
    return FileVersion(entry.oid, entry.mode, problem)
