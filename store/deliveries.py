"""Recording deliveries together with what they say."""

import re
from collections.abc import Iterable, Sequence

import sqlalchemy as sa
from msgspec import Struct

from store import payloads
from store.apply import apply, preload
from store.apply.transfers import within_present_owner
from store.database import Store
from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among, as_list, param
from store.db.transaction import Cause, Transaction
from store.errors import NotFound
from store.facts import Fact
from store.queries import repositories
from store.tables import ONLY_ROW
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Actor, Ledger

_deliveries = table(Delivery)
_WITH_IDS = sa.select(_deliveries).where(among(_deliveries.c.id, param("ids")))


class Received(Struct):
    delivery: Delivery
    body: bytes
    facts: Sequence[Fact]
    # When GitHub sent it, if that was not just now.
    sent_at: float | None = None
    actor: Actor | None = None
    # The App that GitHub sent it for, where it says.
    app_id: int | None = None


async def expect_app(store: Store, configured: str | None) -> None:
    """Until GitHub has said which App this is, deliveries are checked against the setting.

    That may be a client id, which tells nothing.
    """
    app_id = int(configured) if configured and re.fullmatch("[0-9]{1,18}", configured) else None

    def is_news(db: Reader) -> bool:
        return db.one(Ledger, ONLY_ROW).app_id != app_id and repositories.app(db) is None

    def note(tx: Transaction) -> None:
        if is_news(tx):
            tx.ledger.app_id = app_id

    # Most starts write nothing, so that a full disk does not stop them.
    if await store.read(is_news):
        await store.write(note)


def record(tx: Transaction, group: Sequence[Received]) -> list[bool]:
    """Store and apply each delivery that is new. Returns which ones were."""
    stored = _with_ids(tx, (each.delivery.id for each in group))
    preload(tx, (fact for each in group for fact in each.facts))
    were_new, new, write = [], [], tx.append
    for each in group:
        earlier = stored.get(each.delivery.id)
        # Two Apps can be sent one id, so the other's delivery gives way to ours.
        were_new.append(earlier is None or is_refused(earlier))
        if were_new[-1]:
            stored[each.delivery.id] = each.delivery
            _apply(tx, each, each.sent_at)
            new.append((each.delivery, each.body))
            write = tx.put if earlier else write
    if new:
        tx.append(payloads.bundled(tx.next_serial(), tx.now, new))
    for delivery, _ in new:
        write(delivery)
    return were_new


def replay(tx: Transaction, again: Received) -> None:
    _apply(tx, again, again.delivery.received_at)
    tx.put(again.delivery)


def is_refused(delivery: Delivery) -> bool:
    """It is signed, but not ours to apply, now or in a replay."""
    return delivery.status == "ignored" and delivery.error is not None


def _apply(tx: Transaction, received: Received, sent_at: float | None) -> None:
    own_app, sent_for = tx.ledger.app_id, received.app_id
    if own_app and sent_for not in (None, own_app):
        received.delivery.status = "ignored"
        received.delivery.error = f"sent for App {sent_for}, but this is App {own_app}"
    else:
        cause = Cause("webhook", received.delivery.id, sent_at, actor=received.actor)
        apply(tx, cause, within_present_owner(tx, received.facts))


def kind(delivery: Delivery) -> str:
    return f"{delivery.event}.{delivery.action}" if delivery.action else delivery.event


def recorded(db: Reader, ids: Iterable[str]) -> set[str]:
    return {id for id, delivery in _with_ids(db, ids).items() if not is_refused(delivery)}


def _with_ids(db: Reader, ids: Iterable[str]) -> dict[str, Delivery]:
    return {each.id: each for each in db.records(Delivery, _WITH_IDS, ids=as_list(ids))}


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
    before: tuple[float, str] | None = None,
) -> list[Delivery]:
    """Newest first. With `number`, pushes are included: they move its base."""
    at, id = _deliveries.c.received_at, _deliveries.c.id
    statement = sa.select(_deliveries).order_by(at.desc(), id.desc()).limit(limit)
    if before:
        statement = statement.where(at <= before[0], (at < before[0]) | (id < before[1]))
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
