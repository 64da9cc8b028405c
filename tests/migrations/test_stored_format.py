"""What users have stored must open in every later release."""

import hashlib
from pathlib import Path

from store import payloads
from store.tables.deliveries import Bundle, Delivery


def test_the_payload_dictionary_is_the_released_one():
    dictionary = Path(payloads.__file__).with_name("payloads.dictionary").read_bytes()
    assert hashlib.sha256(dictionary).hexdigest()[:16] == "1f3e87869141e5a0"


def test_a_stored_payload_unpacks():
    stored = bytes.fromhex("28b52ffd20656d0000107d7d020078e267026f202a10")
    expected = b'{"action":"synchronize","number":1,"pull_request"'
    delivery = Delivery("guid", "pull_request", 0, "webhook", payload_end=len(expected))
    assert payloads.unpack(Bundle(1, 0, stored), delivery) == expected
    delivery.payload_start, delivery.payload_end = 1, 23
    assert payloads.unpack(Bundle(1, 0, stored), delivery) == b'"action":"synchronize"'
