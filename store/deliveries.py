"""Recording deliveries together with what they say."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa
from msgspec import Struct

from store.apply import apply, preload
from store.errors import NotFound
from store.facts import Fact
from store.records import table
from store.sql import among, as_list, param
from store.tables import Delivery
from store.transaction import Cause, Reader, Transaction

_deliveries = table(Delivery)
_WITHOUT_PAYLOAD = [column for column in _deliveries.columns if column.name != "payload"]
_RECORDED = sa.select(_deliveries.c.id).where(among(_deliveries.c.id, param("ids")))


class Received(Struct):
    delivery: Delivery
    facts: Sequence[Fact]
    # When GitHub sent it, if that was not just now.
    sent_at: float | None = None


def record(tx: Transaction, group: Sequence[Received]) -> list[bool]:
    """Store and apply each delivery that is new. Returns which ones were."""
    known = recorded(tx, (each.delivery.id for each in group))
    preload(tx, (fact for each in group for fact in each.facts))
    were_new = []
    for each in group:
        were_new.append(each.delivery.id not in known)
        if were_new[-1]:
            known.add(each.delivery.id)
            apply(tx, Cause("webhook", each.delivery.id, each.sent_at), each.facts)
            tx.append(each.delivery)
    return were_new


def replay(tx: Transaction, again: Received) -> None:
    apply(tx, Cause("webhook", again.delivery.id, again.delivery.received_at), again.facts)
    tx.put(again.delivery)


def recorded(db: Reader, ids: Iterable[str]) -> set[str]:
    return set(db.column(_RECORDED, ids=as_list(ids)))


def find(db: Reader, delivery_id: str) -> Delivery:
    delivery = db.get(Delivery, delivery_id.lower())
    if delivery is None:
        raise NotFound(f"no delivery has the id {delivery_id!r}; try `hookstate deliveries list`")
    return delivery


def latest(
    db: Reader,
    limit: int | None,
    *,
    failed: bool = False,
    event: str | None = None,
    repository_id: int | None = None,
    number: int | None = None,
) -> list[Delivery]:
    """Newest first, without payloads. With `number`, pushes are included: they move its base."""
    statement = sa.select(*_WITHOUT_PAYLOAD).order_by(_deliveries.c.received_at.desc()).limit(limit)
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
