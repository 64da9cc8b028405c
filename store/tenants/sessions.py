"""Signing out of the status page. Signing in writes nothing, so it works while the disk is full."""

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.transaction import Transaction
from store.tables.sessions import EndedSession

_ended = table(EndedSession)


def end(tx: Transaction, session_id: str, expires_at: float) -> None:
    tx.change_many(EndedSession, sa.delete(_ended).where(_ended.c.expires_at < tx.now))
    tx.put(EndedSession(id=session_id, expires_at=expires_at))


def has_ended(db: Reader, session_id: str) -> bool:
    return db.get(EndedSession, session_id) is not None
