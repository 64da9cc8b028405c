"""Payloads are kept for replay. Those of one commit are compressed together, as a bundle.

They repeat each other, so that saves about a third of both the room and the time.
"""

from collections.abc import Sequence
from compression import zstd
from pathlib import Path

from store.tables.deliveries import Bundle, Delivery

# The keys and URL forms that most payloads share; it takes a third off a lone one. Stored payloads
# cannot be read without these exact bytes, so a change to the file needs a migration.
_DICTIONARY = zstd.ZstdDict(
    Path(__file__).with_name("payloads.dictionary").read_bytes(), is_raw=True
)


def bundled(id: int, at: float, group: Sequence[tuple[Delivery, bytes]]) -> Bundle:
    """Also notes in each delivery where its own payload is."""
    end = 0
    for delivery, body in group:
        delivery.bundle_id, delivery.payload_start = id, end
        delivery.payload_end = end = end + len(body)
    return Bundle(id=id, at=at, packed=pack([body for _, body in group]))


def pack(bodies: Sequence[bytes]) -> bytes:
    stream = zstd.ZstdCompressor(level=1, zstd_dict=_DICTIONARY.as_digested_dict)
    stream.set_pledged_input_size(sum(map(len, bodies)))
    return b"".join([*map(stream.compress, bodies), stream.flush()])


def unpack(bundle: Bundle, delivery: Delivery) -> bytes:
    together = zstd.decompress(bundle.packed, zstd_dict=_DICTIONARY)
    return together[delivery.payload_start : delivery.payload_end]
