"""Changing a factory's links, for the API and the commands alike: ask GitHub, then store."""

import asyncio
from collections.abc import Sequence

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from hookstate.api.keyring import TRUST_SECONDS
from reconcile.github.client import GitHub
from reconcile.jobs.links import NameLookup
from store.apply import apply
from store.database import Store
from store.db.reader import Reader
from store.db.transaction import Cause
from store.queries.factories import Namesakes, namesakes
from store.tables import ONLY_ROW
from store.tables.feed import Ledger
from store.tenants import factories, keys
from store.views.tenants import FactoryView

LOOKUP_SECONDS = 10


class ChangedFactory(FactoryView):
    # Why GitHub could not say who holds the new names. Their links wait, unbound, until it can.
    last_error: str | None


async def change_factory(
    store: Store,
    github: GitHub | None,
    name: str,
    links: Sequence[str] | None = None,
    resolve_conflicts: bool | None = None,
    control_plane: str | UnsetType | None = UNSET,
    *,
    keeps_links: bool = False,
) -> ChangedFactory:
    """`factories.put`, with GitHub's word on who holds the new names."""

    def plan(db: Reader) -> tuple[int, set[str], Namesakes]:
        names = factories.names_to_confirm(db, name, links or ())
        if control_plane:
            names |= factories.names_to_confirm(db, name, [control_plane], is_control_plane=True)
        return db.one(Ledger, ONLY_ROW).serial, names, namesakes(db, names)

    serial, names, stored = await store.read(plan)
    if names:
        await _outwait_revoked_keys(store, name)
    confirmed = failure = None
    if github:
        lookup = NameLookup(store, github)
        await lookup.resolve(names, stored, seconds=LOOKUP_SECONDS)
        if lookup.facts:
            # A new database's serial is 0, and a cause with that does not count as a read.
            await store.write(apply, Cause(start_serial=max(serial, 1)), lookup.facts)
        confirmed, failure = lookup.targets, lookup.failure
    change = name, links, resolve_conflicts, control_plane
    view = await store.write(factories.put, *change, keeps_links=keeps_links, confirmed=confirmed)
    return ChangedFactory(**asdict(view), last_error=str(failure) if failure else None)


async def _outwait_revoked_keys(store: Store, factory: str) -> None:
    """A replica may still trust the key of a deleted factory that had this name."""
    if revoked_at := await store.read(keys.last_revoked_at, factory.lower()):
        await asyncio.sleep(min(TRUST_SECONDS, revoked_at + TRUST_SECONDS - store.clock()))
