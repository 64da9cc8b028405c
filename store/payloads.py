"""Payloads are kept compressed, for replay."""

from pathlib import Path

import zstandard

# The keys and URL forms that most payloads share; it takes a third off each. Stored payloads
# cannot be read without these exact bytes, so a change to the file needs a migration.
_DICTIONARY = zstandard.ZstdCompressionDict(
    Path(__file__).with_name("payloads.dictionary").read_bytes(), zstandard.DICT_TYPE_RAWCONTENT
)
_DICTIONARY.precompute_compress(level=1)
_compressor = zstandard.ZstdCompressor(level=1, dict_data=_DICTIONARY)


def pack(payload: bytes) -> bytes:
    return _compressor.compress(payload)


def unpack(packed: bytes) -> bytes:
    return zstandard.ZstdDecompressor(dict_data=_DICTIONARY).decompress(packed)
