"""Payloads are kept compressed, for replay."""

import zstandard

_compressor = zstandard.ZstdCompressor(level=1)


def pack(payload: bytes) -> bytes:
    return _compressor.compress(payload)


def unpack(packed: bytes) -> bytes:
    return zstandard.ZstdDecompressor().decompress(packed)
