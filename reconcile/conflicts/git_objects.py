"""One repository's trees and blobs, fetched many to a query."""

import asyncio
import hashlib
import zlib
from collections import UserDict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import batched
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from reconcile.conflicts.cache import Cache
from reconcile.conflicts.line_digests import LineDigests, line_digests
from reconcile.conflicts.tree_merge import Entry, Tree
from reconcile.context import path_of
from reconcile.github.client import Client, GitHub, shaped
from reconcile.github.failures import GitHubError, TooHeavy, Transient
from reconcile.github.nodes import OUTAGE_AFTER, Node, Unreadable

TREES_IN_A_QUERY, SIZES_IN_A_QUERY, BLOBS_IN_A_QUERY = 60, 300, 100
# Nothing tells a tree's size beforehand, so a few come first and show how many fit in a query.
TREES_IN_A_FIRST_QUERY, ENTRIES_IN_A_QUERY = 6, 8000
# GraphQL cuts `Blob.text` here.
LONGEST_TEXT_BYTES = 512_000

BLOB_ROUTE = "/repos/{owner}/{repo}/git/blobs/{file_sha}"
_ENTRIES = "entries { nameRaw mode oid }"
TREE = f"... on Commit {{ tree {{ {_ENTRIES} }} }} ... on Tree {{ {_ENTRIES} }}"
SIZE = "... on Blob { byteSize }"
TEXT = "... on Blob { text }"


class _Size(Node):
    byte_size: int


class _Entry(Node):
    name_raw: bytes
    mode: int
    oid: str


class _Tree(Node):
    entries: list[_Entry] | None = None
    # A commit has this instead.
    tree: _Tree | None = None


class _Text(Node):
    text: str | None


class _Objects(Struct):
    node: dict[str, Any] | None


# One cache for each kind, so that a few large blobs cannot push out many small answers.
_TREES: Cache[bytes] = Cache(bytes, megabytes=5)
_SIZES: Cache[int] = Cache(int, megabytes=2)
_BLOBS: Cache[LineDigests] = Cache(bytes, megabytes=3)
# The largest merge takes some 25 MB, so a process makes large ones in turn.
_LARGE_FILES: WeakKeyDictionary[GitHub, asyncio.Lock] = WeakKeyDictionary()


class CannotMerge(Transient):
    """Something that a merge needs is missing or past a limit. Its message quotes no file."""


class PackedTrees(UserDict[str, Any]):
    """Takes trees packed, and unpacks one only for its use, as that takes ten times the memory."""

    def __getitem__(self, oid: str) -> Tree:
        return msgspec.msgpack.decode(zlib.decompress(self.data[oid]), type=dict[bytes, Entry])


@cache
def query(fields: str, count: int) -> str:
    variables = "".join(f", $o{n}: GitObjectID!" for n in range(count))
    objects = " ".join(f"o{n}: object(oid: $o{n}) {{ ...Wanted }}" for n in range(count))
    return (
        f"query Objects($repository: ID!{variables}) "
        f"{{ node(id: $repository) {{ ... on Repository {{ {objects} }} }} }} "
        f"fragment Wanted on GitObject {{ {fields} }}"
    )


class GitObjects:
    """An object that GitHub does not give is left out of an answer, and `missing` says why."""

    def __init__(self, client: Client, repository_id: int, node_id: str, name: str) -> None:
        self._client, self._id, self._node_id, self._name = client, repository_id, node_id, name
        self._failures: dict[str, GitHubError] = {}
        self._too_heavy = 0
        self.large_files_lock = _LARGE_FILES.setdefault(client.github, asyncio.Lock())

    async def trees(self, oids: Iterable[str]) -> dict[str, bytes]:
        """Packed, for `PackedTrees`. A commit's id stands for its root tree."""
        found, wanted = self._recall_all(_TREES, oids)
        count, largest = TREES_IN_A_FIRST_QUERY, 1
        while wanted:
            nodes, wanted = await self._query(TREE, _Tree, wanted[:count]), wanted[count:]
            for oid, node in nodes.items():
                if (entries := (node.tree or node).entries) is not None:
                    tree = {each.name_raw: Entry(each.mode, each.oid) for each in entries}
                    packed = zlib.compress(msgspec.msgpack.encode(tree), level=1)
                    found[oid] = self.remember(_TREES, oid, packed)
                    largest = max(largest, len(tree))
            count = min(TREES_IN_A_QUERY, 1 + ENTRIES_IN_A_QUERY // largest)
            del nodes  # or it would stay in memory beside the next answer
        return found

    async def sizes(self, oids: Iterable[str]) -> dict[str, int]:
        found, wanted = self._recall_all(_SIZES, oids)
        for oid, node in (await self._fetch(SIZE, _Size, wanted, SIZES_IN_A_QUERY)).items():
            found[oid] = self.remember(_SIZES, oid, node.byte_size)
        return found

    async def blobs(self, sizes: Mapping[str, int]) -> dict[str, LineDigests]:
        """GraphQL gives many at once, but only as decoded text. REST gives the others' bytes."""
        found, wanted = self._recall_all(_BLOBS, sizes)
        small = [oid for oid in wanted if sizes[oid] <= LONGEST_TEXT_BYTES]
        texts = await self._fetch(TEXT, _Text, small, BLOBS_IN_A_QUERY)
        for oid in wanted:
            try:
                digests = await self._digests(oid, texts[oid].text if oid in texts else None)
                found[oid] = self.remember(_BLOBS, oid, digests)
            except GitHubError as failure:
                # Its traceback would keep the file's content in memory.
                self._failures[oid] = failure.with_traceback(None)
        return found

    async def _digests(self, oid: str, text: str | None) -> LineDigests:
        return await asyncio.to_thread(line_digests, await self.content(oid, text))

    async def content(self, oid: str, text: str | None) -> bytes:
        """A blob's bytes: from the text that GraphQL gave if that is exact, or else from REST."""
        if _has_id(content := (text or "").encode(errors="replace"), oid):
            return content
        content = await self._client.get_raw(BLOB_ROUTE, **path_of(self._name), file_sha=oid)
        if _has_id(content, oid):
            return content
        raise Transient("GitHub gave a file's content that does not match its id")

    async def get[T](self, route: str, shape: type[T], **variables: str) -> T:
        return await self._client.get_uncached(route, shape, **path_of(self._name), **variables)

    def missing(self, oid: str) -> CannotMerge:
        reason = self._failures.get(oid, Unreadable([]))
        return CannotMerge(f"git object {oid[:7]} is missing: {reason}")

    def recall[T](self, cache: Cache[T], key: Hashable) -> T | None:
        return cache.get(self._client.github, self._id, key)

    def remember[T](self, cache: Cache[T], key: Hashable, value: T) -> T:
        cache.put(self._client.github, self._id, key, value)
        return value

    def _recall_all[T](
        self, cache: Cache[T], oids: Iterable[str]
    ) -> tuple[dict[str, T], list[str]]:
        known = {oid: self.recall(cache, oid) for oid in sorted(set(oids))}
        found = {oid: value for oid, value in known.items() if value is not None}
        return found, [oid for oid in known if oid not in found]

    async def _fetch[T](
        self, fields: str, shape: type[T], oids: Sequence[str], most: int
    ) -> dict[str, T]:
        found: dict[str, T] = {}
        for batch in batched(oids, most, strict=False):
            found |= await self._query(fields, shape, batch)
        return found

    async def _query[T](self, fields: str, shape: type[T], oids: Sequence[str]) -> dict[str, T]:
        """In one query, or in halves where GitHub finds that too heavy."""
        aliases = {f"o{n}": oid for n, oid in enumerate(oids)}
        try:
            answer, errors = await self._client.graphql(
                query(fields, len(oids)), _Objects, repository=self._node_id, **aliases
            )
        except TooHeavy as failure:
            if len(oids) > 1:
                return await self._fetch(fields, shape, oids, most=(len(oids) + 1) // 2)
            self._failures[oids[0]] = failure
            self._too_heavy += 1
            if self._too_heavy >= OUTAGE_AFTER:
                raise
            return {}
        if answer.node is None:
            raise Unreadable(errors)
        found = {}
        for alias, oid in aliases.items():
            own = [error for error in errors if (error.path or [])[:2] in ([], ["node", alias])]
            # A tree with an error in it may lack entries, which would read as deleted files.
            if own or not answer.node.get(alias):
                self._failures[oid] = Unreadable(own)
            else:
                found[oid] = shaped(answer.node[alias], shape)
        return found


def _has_id(content: bytes, oid: str) -> bool:
    digest = hashlib.new("sha1" if len(oid) == 40 else "sha256", usedforsecurity=False)
    digest.update(b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest() == oid
