"""Recording deliveries together with what they say."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa
from msgspec import Struct

from store import payloads
from store.apply import apply, preload
from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among, as_list, param
from store.db.transaction import Cause, Transaction
from store.errors import NotFound
from store.facts import Fact
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Actor

_deliveries = table(Delivery)
_RECORDED = sa.select(_deliveries.c.id).where(among(_deliveries.c.id, param("ids")))


class Received(Struct):
    delivery: Delivery
    body: bytes
    facts: Sequence[Fact]
    # When GitHub sent it, if that was not just now.
    sent_at: float | None = None
    actor: Actor | None = None


def record(tx: Transaction, group: Sequence[Received]) -> list[bool]:
    """Store and apply each delivery that is new. Returns which ones were."""
    known = recorded(tx, (each.delivery.id for each in group))
    preload(tx, (fact for each in group for fact in each.facts))
    were_new, new = [], []
    for each in group:
        were_new.append(each.delivery.id not in known)
        if were_new[-1]:
            known.add(each.delivery.id)
            apply(tx, Cause("webhook", each.delivery.id, each.sent_at), each.facts)
            new.append((each.delivery, each.body))
    if new:
        tx.append(payloads.bundled(tx.next_serial(), tx.now, new))
    for delivery, _ in new:
        tx.append(delivery)
    return were_new


def replay(tx: Transaction, again: Received) -> None:
    apply(tx, Cause("webhook", again.delivery.id, again.delivery.received_at), again.facts)
    tx.put(again.delivery)


def kind(delivery: Delivery) -> str:
    return f"{delivery.event}.{delivery.action}" if delivery.action else delivery.event


def recorded(db: Reader, ids: Iterable[str]) -> set[str]:
    return set(db.column(_RECORDED, ids=as_list(ids)))


def find(db: Reader, delivery_id: str) -> tuple[Delivery, bytes]:
    """The delivery and its payload."""
    delivery = db.get(Delivery, delivery_id.lower())
    bundle = db.get(Bundle, delivery.bundle_id) if delivery else None
    if delivery is None or bundle is None:
        raise NotFound(f"no delivery has the id {delivery_id!r}; try `hookstate deliveries list`")
    return delivery, payloads.unpack(bundle, delivery)


def latest(
    db: Reader,
    limit: int | None,
    *,
    failed: bool = False,
    event: str | None = None,
    repository_id: int | None = None,
    number: int | None = None,
) -> list[Delivery]:
    """Newest first. With `number`, pushes are included: they move its base."""
    statement = sa.select(_deliveries).order_by(_deliveries.c.received_at.desc()).limit(limit)
    if failed:
        statement = statement.where(_deliveries.c.error.is_not(None))
    if event:
        statement = statement.where(_deliveries.c.event == event)
    if repository_id:
        statement = statement.where(_deliveries.c.repository_id == repository_id)
    if number:
        statement = statement.where(
            (_deliveries.c.number == number) | (_deliveries.c.event == "push")
        )
    return db.records(Delivery, statement)
