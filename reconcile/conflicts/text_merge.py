"""Merging one file's text with libgit2, in memory."""

import pygit2
from pygit2.enums import FileMode, ObjectType

from reconcile.conflicts.line_digests import BINARY, LineDigests


class _MemoryBackend(pygit2.OdbBackend):
    def __init__(self, blobs: dict[pygit2.Oid, LineDigests]) -> None:
        super().__init__()
        self._blobs = blobs

    def read_cb(self, oid: pygit2.Oid) -> tuple[int, bytes]:
        return ObjectType.BLOB, self._blobs[oid]


def text_conflicts(base: LineDigests, ours: LineDigests, theirs: LineDigests) -> bool:
    """Blocks for as long as the merge takes, so call it off the event loop."""
    texts = base, ours, theirs
    if BINARY in texts:
        return True
    blobs = {pygit2.hash(text): text for text in texts}
    objects = pygit2.Odb()
    objects.add_backend(_MemoryBackend(blobs), 1)
    repository = pygit2.Repository()
    repository.set_odb(objects)
    ancestor, left, right = (
        pygit2.IndexEntry("file", pygit2.hash(text), FileMode.BLOB) for text in texts
    )
    try:
        return not repository.merge_file_from_index(ancestor, left, right).automergeable
    finally:
        # The repository is in a reference cycle, and would keep these until it is collected.
        blobs.clear()
