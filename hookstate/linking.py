"""Changing a factory's links, for the API and the commands alike: ask GitHub, then store."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import asdict

from hookstate.api.keyring import TRUST_SECONDS
from reconcile.github.client import GitHub
from reconcile.github.failures import Transient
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
    change: Callable[..., FactoryView],
    factory: str,
    links: Sequence[str],
    control_plane: str | None,
) -> ChangedFactory:
    """Run `change(tx, confirmed=…)`, which may link `factory` to these names."""

    def plan(db: Reader) -> tuple[int, set[str], Namesakes]:
        names = factories.names_to_confirm(db, factory, links, False)
        names |= factories.names_to_confirm(
            db, factory, [control_plane] if control_plane else [], True
        )
        return db.one(Ledger, ONLY_ROW).serial, names, namesakes(db, names)

    serial, names, stored = await store.read(plan)
    if names:
        await _outwait_revoked_keys(store, factory)
    if github is None:
        return ChangedFactory(**asdict(await store.write(change, confirmed=None)), last_error=None)
    lookup = NameLookup(store, github)
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            await lookup.resolve(names, stored)
    except TimeoutError:
        lookup.failure = lookup.failure or Transient("GitHub did not answer in time")
    if lookup.facts:
        # A read's serial is at least 1.
        await store.write(apply, Cause(start_serial=max(serial, 1)), lookup.facts)
    changed = await store.write(change, confirmed=lookup.targets)
    return ChangedFactory(**asdict(changed), last_error=str(lookup.failure or "") or None)


async def _outwait_revoked_keys(store: Store, factory: str) -> None:
    """A replica may still trust the key of a deleted factory that had this name."""
    if revoked_at := await store.read(keys.last_revoked_at, factory.lower()):
        await asyncio.sleep(min(TRUST_SECONDS, revoked_at + TRUST_SECONDS - store.clock()))
