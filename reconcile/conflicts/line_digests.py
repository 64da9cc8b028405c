"""A file as a merge needs it: one short digest for each line. Pure.

A merge asks only which lines are equal. With digests libgit2 has little to copy, no source code
stays in memory, and the result is the UTF-8 that pygit2 takes it for, whatever the file's encoding.
"""

from binascii import b2a_base64
from hashlib import blake2b
from io import BytesIO
from typing import NewType

LineDigests = NewType("LineDigests", bytes)

# What stands for a file whose lines are not merged. No line's digest looks like either.
BINARY, TOO_LONG = LineDigests(b"\0"), LineDigests(b"too long")
# libgit2 takes some 60 bytes for each line of each side, however short the line.
MOST_LINES = 100_000
# git calls a file binary if it finds a NUL this near the start.
BINARY_PROBE_BYTES = 8000


def line_digests(content: bytes) -> LineDigests:
    if b"\0" in content[:BINARY_PROBE_BYTES]:
        return BINARY
    if content.count(b"\n") > MOST_LINES:
        return TOO_LONG
    digests = BytesIO()
    for line in BytesIO(content):
        digests.write(b2a_base64(blake2b(line, digest_size=9).digest()))
    return LineDigests(digests.getvalue())
