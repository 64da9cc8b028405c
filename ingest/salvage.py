"""Getting what can be had from a body that did not decode. Sound deliveries never come here."""

import re
from contextlib import suppress

import msgspec

from ingest.events.payload import Payload

# A whole pair, or else a half. The literal start lets the search skip plain text quickly.
_SURROGATES = re.compile(rb"\\u(?i:d[89ab]..\\ud[c-f]..|(?P<lone>d[89a-f][0-9a-f]{2}))")
_COMMON_FIELDS = msgspec.structs.fields(Payload)
_Undecoded = msgspec.defstruct(
    "_Undecoded", [(field.name, msgspec.Raw, msgspec.Raw(b"null")) for field in _COMMON_FIELDS]
)


class Malformed(Exception):
    """Not a delivery at all, as opposed to one that we cannot apply."""


def without_lone_surrogates(body: bytes) -> bytearray:
    """JSON allows half an emoji, as in a title that was cut short. msgspec refuses it even in a
    field that it skips, and that must not cost us the head move beside it."""
    mended = bytearray(body)
    # With escaped backslashes out of the way, each one that is left starts an escape.
    for found in _SURROGATES.finditer(body.replace(b"\\\\", b"__")):
        if found["lone"]:
            mended[found.start() : found.end()] = rb"\ufffd"
    return mended


def common_fields(body: bytes | bytearray) -> Payload:
    """Each field on its own, so that one bad field does not hide where to look again."""
    try:
        undecoded = msgspec.json.decode(body, type=_Undecoded)
    except RecursionError:
        raise Malformed("the body is nested too deeply") from None
    except ValueError as error:
        raise Malformed(f"the body is not a JSON object: {error}") from None
    payload = Payload()
    for field in _COMMON_FIELDS:
        with suppress(ValueError, RecursionError):
            value = msgspec.json.decode(getattr(undecoded, field.name), type=field.type)
            setattr(payload, field.name, value)
    return payload
