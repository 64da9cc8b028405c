"""What is remembered of git objects, which never change. Bounded, and in memory only."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from cachetools import LRUCache

from reconcile.github.client import GitHub

# What a key and its place in the cache take.
ENTRY_BYTES = 500


class Cache[T]:
    """Values are kept packed, so their size is small and known.

    Every key holds a repository's id. Knowing an object's id does not let anyone read it, so
    what was fetched from one repository never answers for another.
    """

    def __init__(self, shape: Any, megabytes: int) -> None:
        self._pack: Callable[[Any], bytes] = msgspec.msgpack.encode
        self._unpack: Callable[[bytes], Any] = msgspec.msgpack.Decoder(shape).decode
        if shape is bytes:
            # The cache and the merge in hand then share one copy.
            self._pack = self._unpack = bytes
        self._room = megabytes * 2**20
        self._by_github: WeakKeyDictionary[GitHub, LRUCache[Hashable, bytes]] = WeakKeyDictionary()

    def get(self, github: GitHub, repository_id: int, key: Hashable) -> T | None:
        packed = self._of(github).get((repository_id, key))
        return None if packed is None else self._unpack(packed)

    def put(self, github: GitHub, repository_id: int, key: Hashable, value: T) -> None:
        packed = self._pack(value)
        if _size(packed) <= self._room // 2:
            self._of(github)[repository_id, key] = packed

    def _of(self, github: GitHub) -> LRUCache[Hashable, bytes]:
        if github not in self._by_github:
            self._by_github[github] = LRUCache(self._room, _size)
        return self._by_github[github]


def _size(packed: bytes) -> int:
    return len(packed) + ENTRY_BYTES
