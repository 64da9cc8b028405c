"""API keys. Only a hash is stored; a key is random enough to need no slow one."""

import hashlib
import math
import secrets
from collections.abc import Sequence

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import param
from store.db.transaction import Transaction
from store.errors import Invalid, NotFound
from store.queries import factories
from store.tables.tenants import Key
from store.vocabulary import DAY, KeyPermission

LONGEST_LIFE_YEARS = 100

_keys = table(Key)
_BY_HASH = sa.select(_keys).where(_keys.c.hash == param("hash"))
_ORDER = _keys.c.created_at, _keys.c.id

Position = tuple[float, str]


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    tx: Transaction,
    name: str,
    factory: str,
    permissions: Sequence[KeyPermission],
    expires_at: float | None = None,
) -> tuple[Key, str]:
    if expires_at is not None and not 0 < expires_at - tx.now < LONGEST_LIFE_YEARS * 366 * DAY:
        raise Invalid(f"a key must expire in the future, and within {LONGEST_LIFE_YEARS} years")
    secret = f"hsk_{secrets.token_hex(24)}"
    key = Key(
        id=f"key_{secrets.token_hex(6)}",
        name=name,
        factory=factories.find(tx, factory).name,
        permissions=sorted(set(permissions)),
        hash=digest(secret),
        created_at=tx.now,
        expires_at=expires_at,
    )
    tx.append(key)
    return key, secret


def valid(db: Reader, hash: str) -> Key | None:
    return _if_valid(db.first(Key, _BY_HASH, hash=hash), db.now)


def valid_by_id(db: Reader, key_id: str) -> Key | None:
    return _if_valid(db.get(Key, key_id), db.now)


def every(db: Reader) -> list[Key]:
    return db.records(Key, sa.select(_keys).order_by(*_ORDER))


def page(db: Reader, factory: str, after: Position, limit: int) -> list[Key]:
    """Oldest first, and none of an earlier factory that had the name."""
    own = _keys.c.factory == factories.find(db, factory).name
    statement = sa.select(_keys).where(own, sa.tuple_(*_ORDER) > after)
    return db.records(Key, statement.order_by(*_ORDER).limit(limit))


def last_revoked_at(db: Reader, factory: str) -> float | None:
    """Of the factory's keys, and of those of a deleted factory that had its name."""
    own = _keys.c.factory.in_([factory, of_deleted(factory)])
    latest: float | None = db.column(sa.select(sa.func.max(_keys.c.revoked_at)).where(own))[0]
    return latest


def note_use(tx: Transaction, key_id: str) -> None:
    if key := tx.get(Key, key_id):
        key.last_used_at = tx.now
        tx.put(key)


def revoke(tx: Transaction, key_id: str, factory: str | None = None) -> Key:
    key = tx.get(Key, key_id)
    if key is None or (factory and key.factory != factories.find(tx, factory).name):
        # What was typed may be the key itself, so it is not repeated.
        raise NotFound("no key has that id; `hookstate keys list` shows the ids")
    key.revoked_at = key.revoked_at or tx.now
    tx.put(key)
    return key


def revoke_all(tx: Transaction, factory: str) -> None:
    """For a factory that is being deleted."""
    revoked_at = sa.func.coalesce(_keys.c.revoked_at, tx.now)
    own = sa.update(_keys).where(_keys.c.factory == factory)
    tx.change_many(Key, own.values(revoked_at=revoked_at, factory=of_deleted(factory)))


def of_deleted(factory: str) -> str:
    """Whose keys a deleted factory's become. No factory can have this name."""
    return f"{factory} (deleted)"


def _if_valid(key: Key | None, now: float) -> Key | None:
    return key if key and key.revoked_at is None and now < (key.expires_at or math.inf) else None
