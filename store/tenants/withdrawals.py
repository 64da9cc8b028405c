"""What has been taken from tenants stays taken when a backup is restored."""

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.transaction import Transaction
from store.tables.sessions import EndedSession
from store.tables.tenants import Factory, Key, Link
from store.tenants import keys
from store.tenants.scope import GRANTS_SIGHT

_FACTORIES, _KEYS = sa.select(table(Factory)), sa.select(table(Key))
_LINKS = sa.select(table(Link)).where(GRANTS_SIGHT)


class Withdrawals:
    """Made before the restore, and applied after it."""

    def __init__(self, present: Reader) -> None:
        self._factories = {each.name: each for each in present.records(Factory, _FACTORIES)}
        self._keys = {each.id: each for each in present.records(Key, _KEYS)}
        self._links = {(k.factory, k.name_key): k for k in present.records(Link, _LINKS)}
        self._key_owners = {key.factory for key in self._keys.values()}
        self._sign_outs = present.records(EndedSession, sa.select(table(EndedSession)))

    def apply(self, tx: Transaction) -> list[str]:
        """Returns a line for each thing that the backup would have given back."""
        for sign_out in self._sign_outs:
            tx.put(sign_out)
        kept, restored_keys = [], tx.records(Key, _KEYS)
        is_our_past = any(key.id in self._keys for key in restored_keys)
        for key in restored_keys:
            present_key = self._keys.get(key.id)
            if present_key and present_key.revoked_at and not key.revoked_at:
                key.revoked_at = present_key.revoked_at
                tx.put(key)
                kept.append(f"key {key.id} ({key.name}) stays revoked")
        for factory in tx.records(Factory, _FACTORIES):
            was_deleted = is_our_past and factory.name not in self._factories
            if was_deleted or self._was_switched_off(factory.name):
                if factory.resolve_conflicts:
                    kept.append(f"resolving conflicts stays off for factory {factory.name}")
                factory.resolve_conflicts, factory.switched_off = False, True
                tx.put(factory)
        for link in tx.records(Link, _LINKS):
            if self._was_unlinked(link):
                tx.delete(link)
                kept.append(f"{link.name} stays unlinked from factory {link.factory}")
        return kept

    def _was_switched_off(self, name: str) -> bool:
        present = self._factories.get(name)
        if present and (present.resolve_conflicts or present.switched_off):
            return present.switched_off
        return keys.of_deleted(name) in self._key_owners

    def _was_unlinked(self, link: Link) -> bool:
        """Or linked again, to the name's next holder."""
        present = self._links.get((link.factory, link.name_key))
        if present is None:
            return link.factory in self._factories
        target = present.account_id, present.repository_id
        return link.account_id is not None and target != (link.account_id, link.repository_id)
