"""Form bodies, which carry the JSON in their `payload` field."""

import binascii
import re

from ingest.salvage import Malformed

PIECE_BYTES = 2**16

_PAYLOAD_FIELD = re.compile(rb"(?:^|&)payload=([^&]*)")
_TO_QUOTED_PRINTABLE = bytes.maketrans(b"+%", b" =")


def payload_field(form: bytes) -> bytes:
    field = _PAYLOAD_FIELD.search(form)
    if field is None:
        raise Malformed("the form has no payload field; send JSON as application/json")
    # urllib builds an object for each escape, gigabytes for the largest body. Quoted-printable
    # is the same encoding with another escape character, and its decoder works in one pass.
    decoded = []
    start, end = field.span(1)
    while start < end:
        # In pieces, so that the copies made on the way stay small. None ends inside an escape.
        stop = min(start + PIECE_BYTES, end)
        if stop < end and (escape := form.find(b"%", stop - 2, stop)) != -1:
            stop = escape
        piece = form[start:stop].replace(b"=", b"%3D").translate(_TO_QUOTED_PRINTABLE)
        decoded.append(binascii.a2b_qp(piece))
        start = stop
    return b"".join(decoded)
