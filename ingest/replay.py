"""Applying a recorded delivery again."""

from ingest.interpret import failed, interpret, look_again
from ingest.salvage import Malformed
from store import deliveries
from store.database import Store
from store.errors import StatementFailed, Unavailable
from store.tables.deliveries import Delivery


async def replay(store: Store, delivery_id: str) -> Delivery:
    delivery, body = await store.scan(deliveries.find, delivery_id)
    if deliveries.is_refused(delivery):
        return delivery
    if delivery.status == "applied":
        # Within one second, the order rules could take it for the next change.
        await store.write(deliveries.replay, look_again(delivery, body))
        return delivery
    try:
        again = interpret(delivery, body)
    except Malformed as error:
        # How much nesting is too deep depends on the caller's own depth.
        again = failed(delivery, body, error)
    try:
        await store.write(deliveries.replay, again)
    except Unavailable, StatementFailed:
        raise
    except Exception as error:
        await store.write(deliveries.replay, failed(delivery, body, error))
    return delivery
