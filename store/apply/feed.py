"""Writing to the event feed. An event commits with the change that it describes."""

import random
from typing import Any

import msgspec

from store.db.transaction import Transaction
from store.tables.feed import Actor, Event
from store.tables.installations import Installation, Repository
from store.views import View
from store.vocabulary import EventType

ID_STEP = 10**6

_encode = msgspec.json.Encoder().encode


def emit(
    tx: Transaction,
    type: EventType,
    about: Repository | Installation | str,
    thing: View,
    change: tuple[Any, Any] | None = None,
    *,
    initial: bool = False,
    actor: Actor | None = None,
    for_tenants: bool = True,
) -> None:
    """Add an event about a repository, an installation, or the factory of that name.

    `actor` is for a change whose author is known from elsewhere than the delivery in hand.
    Without `for_tenants`, an event about a repository reaches only the default factory.
    """
    data: View | dict[str, Any] = thing
    if change:
        data = msgspec.to_builtins(thing) | {"before": change[0], "after": change[1]}
    tx.ledger.last_event = _next_id(tx.ledger.last_event)
    event = Event(
        id=tx.ledger.last_event,
        type=type,
        at=tx.now,
        source=tx.cause.source,
        delivery_id=tx.cause.delivery_id,
        data=_encode(data).decode(),
        initial=initial,
    )
    if actor := actor or tx.cause.actor:
        event.actor_login, event.actor_id = actor.login, actor.id
    if isinstance(about, Repository):
        event.account_id = about.owner_id if for_tenants else None
        event.installation_id = about.installation_id
        event.repository_id, event.repository = about.id, about.name
    elif isinstance(about, Installation):
        event.account_id, event.installation_id = about.account_id, about.id
    else:
        event.factory = about
    tx.append(event)


def _next_id(last: int) -> int:
    """A count, then random digits. A database that is put back in time, by whatever means, repeats
    the count; the digits tell a cursor of the history that was lost from one of the new."""
    return (last // ID_STEP + 1) * ID_STEP + random.randrange(ID_STEP)
