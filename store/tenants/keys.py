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
from store.errors import NotFound
from store.queries import factories
from store.tables.tenants import Key
from store.vocabulary import KeyPermission

_keys = table(Key)
_BY_HASH = sa.select(_keys).where(_keys.c.hash == param("hash"))


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    tx: Transaction, name: str, factory: str, permissions: Sequence[KeyPermission]
) -> tuple[Key, str]:
    secret = f"hsk_{secrets.token_hex(24)}"
    key = Key(
        id=f"key_{secrets.token_hex(6)}",
        name=name,
        factory=factories.find(tx, factory).name,
        permissions=sorted(set(permissions)),
        hash=digest(secret),
        created_at=tx.now,
    )
    tx.append(key)
    return key, secret


def valid(db: Reader, hash: str) -> Key | None:
    return _if_valid(db.first(Key, _BY_HASH, hash=hash), db.now)


def valid_by_id(db: Reader, key_id: str) -> Key | None:
    return _if_valid(db.get(Key, key_id), db.now)


def _if_valid(key: Key | None, now: float) -> Key | None:
    return key if key and key.revoked_at is None and now < (key.expires_at or math.inf) else None


def every(db: Reader) -> list[Key]:
    return db.records(Key, sa.select(_keys).order_by(_keys.c.created_at))


def revoke(tx: Transaction, key_id: str) -> Key:
    key = tx.get(Key, key_id)
    if key is None:
        # What was typed may be the key itself, so it is not repeated.
        raise NotFound("no key has that id; `hookstate keys list` shows the ids")
    key.revoked_at = key.revoked_at or tx.now
    tx.put(key)
    return key
