"""From a delivery's JSON to the row and the facts that the store records."""

import time

import msgspec

from ingest import salvage
from ingest.events import EVENTS
from ingest.events.payload import Payload
from store import payloads
from store.deliveries import Received
from store.facts import Fact, LookAgain
from store.tables import Delivery
from store.vocabulary import DeliveryRoute

_DECODERS = {event: msgspec.json.Decoder(shape) for event, shape in EVENTS.items()}
_COMMON_FIELDS = msgspec.json.Decoder(Payload)


def interpret(guid: str, event: str, body: bytes, route: DeliveryRoute = "webhook") -> Received:
    delivery = Delivery(
        id=guid.lower(), event=event, received_at=time.time(), route=route, status="ignored"
    )
    facts: list[Fact] = []
    decoder = _DECODERS.get(event, _COMMON_FIELDS)
    try:
        try:
            payload = decoder.decode(body)
        except ValueError:
            payload = decoder.decode(salvage.without_lone_surrogates(body))
        facts = payload.facts()
    except (ValueError, RecursionError) as error:
        payload = salvage.common_fields(salvage.without_lone_surrogates(body))
        if event in EVENTS:
            return failed(_filled(delivery, payload, body), error)
    if facts:
        delivery.status = "applied"
    return Received(_filled(delivery, payload, body), facts)


def failed(delivery: Delivery, error: Exception) -> Received:
    """The bytes are kept for replay, and a read makes up for what they would have said."""
    delivery.status = "failed"
    delivery.error = ascii(f"{type(error).__name__}: {error}"[:300])[1:-1]
    return look_again(delivery)


def look_again(delivery: Delivery) -> Received:
    """In place of what the delivery says, reads of what it is about."""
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
