"""From a delivery's JSON to the row and the facts that the store records."""

import time
from contextlib import suppress

import msgspec

from ingest.events import EVENTS
from ingest.events.payload import Payload
from store import payloads
from store.deliveries import Received
from store.facts import Fact, LookAgain
from store.tables import Delivery
from store.vocabulary import DeliveryRoute


class Malformed(Exception):
    """Not a delivery at all, as opposed to one that we cannot apply."""


class _AnyObject(msgspec.Struct):
    pass


_DECODERS = {event: msgspec.json.Decoder(shape) for event, shape in EVENTS.items()}
_COMMON_FIELDS = msgspec.json.Decoder(Payload)


def interpret(guid: str, event: str, body: bytes, route: DeliveryRoute = "webhook") -> Received:
    delivery = Delivery(
        id=guid.lower(), event=event, received_at=time.time(), route=route, status="ignored"
    )
    facts: list[Fact] = []
    try:
        payload = _DECODERS.get(event, _COMMON_FIELDS).decode(body)
        facts = payload.facts()
    except (ValueError, RecursionError) as error:
        payload = _salvage(body)
        if event in EVENTS:
            return failed(_filled(delivery, payload, body), error)
    if facts:
        delivery.status = "applied"
    return Received(_filled(delivery, payload, body), facts)


def failed(delivery: Delivery, error: Exception) -> Received:
    """The bytes are kept for replay, and a read makes up for what they would have said."""
    delivery.status = "failed"
    delivery.error = ascii(f"{type(error).__name__}: {error}"[:300])[1:-1]
    doubts: list[Fact] = []
    if delivery.installation_id:
        doubts.append(LookAgain("installation", delivery.installation_id))
    if delivery.repository_id:
        doubts += (LookAgain(kind, delivery.repository_id) for kind in ("pulls", "protection"))
    return Received(delivery, doubts)


def _filled(delivery: Delivery, payload: Payload, body: bytes) -> Delivery:
    delivery.action, delivery.number = payload.action, payload.number
    delivery.installation_id = payload.installation_id
    delivery.repository_id = payload.repository.id if payload.repository else None
    delivery.payload = payloads.pack(body)
    return delivery


def _salvage(body: bytes) -> Payload:
    """What can still be told of a payload that does not have its event's shape."""
    try:
        msgspec.json.decode(body, type=_AnyObject)
    except RecursionError:
        raise Malformed("the body is nested too deeply") from None
    except ValueError as error:
        raise Malformed(f"the body is not a JSON object: {error}") from None
    with suppress(ValueError):
        return _COMMON_FIELDS.decode(body)
    return Payload()
