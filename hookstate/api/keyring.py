"""Who is calling, and as which factory."""

import asyncio
from contextlib import suppress

from cachetools import TTLCache

from hookstate.api.errors import ApiError
from store.database import Store
from store.errors import StoreError
from store.queries import factories
from store.tables.tenants import Key
from store.tenants import keys
from store.vocabulary import KeyPermission

# How long a revoked or expired key may go on working, on any replica.
TRUST_SECONDS = 2
# How far `lastUsedAt` may trail.
USE_NOTED_EVERY_SECONDS = 60


class Keyring:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._valid: TTLCache[str, Key] = TTLCache(10_000, TRUST_SECONDS)
        self._noting: dict[str, asyncio.Task[None]] = {}

    async def identify(self, secret: str) -> Key:
        digest = keys.digest(secret)
        try:
            return self._valid[digest]
        except KeyError:
            key = await self._store.read(keys.valid, digest)
        if key is None:
            raise ApiError("unauthorized", "the key is unknown, revoked or expired")
        self._valid[digest] = key
        self.note_use(key)
        return key

    def note_use(self, key: Key) -> None:
        """In the background, so that a read never waits for the write lock."""
        is_recent = abs(self._store.clock() - (key.last_used_at or 0)) < USE_NOTED_EVERY_SECONDS
        if not is_recent and key.id not in self._noting:
            self._noting[key.id] = asyncio.create_task(self._write_use(key.id))

    async def _write_use(self, key_id: str) -> None:
        try:
            with suppress(StoreError):
                await self._store.write(keys.note_use, key_id)
        finally:
            del self._noting[key_id]

    async def admit(
        self, authorization: str, named_factory: str | None, permission: KeyPermission
    ) -> tuple[Key, str]:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise ApiError("unauthorized", "send a key as `Authorization: Bearer hsk_…`")
        key = await self.identify(secret.strip())
        is_another = bool(named_factory) and str(named_factory).lower() != key.factory
        if is_another and "factories.manage" not in key.permissions:
            raise ApiError("unauthorized", "the key belongs to another factory than the one named")
        if permission not in key.permissions:
            raise ApiError(
                "forbidden", f"the key lacks {permission}", required_permission=permission
            )
        if is_another:
            return key, (await self._store.read(factories.find, str(named_factory))).name
        return key, key.factory
