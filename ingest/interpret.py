"""From a delivery's JSON to the row and the facts that the store records."""

from collections.abc import Mapping

import msgspec

from ingest import salvage
from ingest.events import PAYLOAD_TYPES
from ingest.events.payload import Payload
from ingest.events.subjects import check_subject
from store.deliveries import Received
from store.facts import Fact
from store.facts.reads import LookAgain
from store.tables.deliveries import Delivery
from store.vocabulary import DeliveryRoute

_DECODERS = {event: msgspec.json.Decoder(shape) for event, shape in PAYLOAD_TYPES.items()}
_COMMON_FIELDS = msgspec.json.Decoder(Payload)


def arrival(guid: str, event: str, route: DeliveryRoute, now: float) -> Delivery:
    return Delivery(id=guid.lower(), event=event, received_at=now, route=route)


def sending_app(headers: Mapping[str, str]) -> int | None:
    """None for a webhook of a repository or an organization, and where GitHub does not say."""
    target = headers.get("X-GitHub-Hook-Installation-Target-ID", "")
    is_app = headers.get("X-GitHub-Hook-Installation-Target-Type") == "integration"
    return int(target) if is_app and target.isdecimal() and len(target) < 20 else None


def interpret(delivery: Delivery, body: bytes) -> Received:
    """Fills in what the delivery is about, and its status."""
    try:
        try:
            payload = _decode(delivery.event, body)
        except ValueError:
            payload = _decode(delivery.event, salvage.without_lone_surrogates(body))
        facts = payload.facts()
    except (ValueError, RecursionError) as error:
        payload, facts = salvage.common_fields(salvage.without_lone_surrogates(body)), []
        if delivery.event in PAYLOAD_TYPES:
            return failed(_about(delivery, payload), body, error)
    delivery.status, delivery.error = "applied" if facts else "ignored", None
    about = _about(delivery, payload)
    return Received(about, body, facts, actor=payload.actor, app_id=payload.app_id)


def failed(delivery: Delivery, body: bytes, error: Exception) -> Received:
    """The bytes are kept for replay, and a read makes up for what they would have said."""
    delivery.status = "failed"
    delivery.error = ascii(f"{type(error).__name__}: {error}"[:300])[1:-1]
    return look_again(delivery, body)


def look_again(delivery: Delivery, body: bytes) -> Received:
    """In place of what the delivery says, reads of what it is about."""
    doubts: list[Fact] = []
    if delivery.installation_id:
        doubts.append(LookAgain("installation", delivery.installation_id))
    if delivery.repository_id:
        doubts += (LookAgain(kind, delivery.repository_id) for kind in ("pulls", "protection"))
    return Received(delivery, body, doubts)


def _decode(event: str, body: bytes | bytearray) -> Payload:
    if event not in _DECODERS:
        return _COMMON_FIELDS.decode(body)
    payload = _DECODERS[event].decode(body)
    check_subject(event, payload, body)
    return payload


def _about(delivery: Delivery, payload: Payload) -> Delivery:
    delivery.action, delivery.number = payload.action, payload.number
    delivery.installation_id = payload.installation_id
    delivery.repository_id = payload.repository.id if payload.repository else None
    return delivery
