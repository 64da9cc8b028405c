"""The rulesets of a batch of repositories. Each is read once, however many it reaches."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct

from reconcile.context import is_access_lost
from reconcile.github.failures import GitHubError
from reconcile.jobs.protection.batch import Batch
from reconcile.jobs.protection.graphql import Shown
from reconcile.jobs.protection.rest import Rest
from store.facts import Fact
from store.facts.protection import RulesetDetails, RulesetRead, RulesetUnlisted
from store.queries import rulesets
from store.tables.protection import Ruleset


class Found(Struct):
    facts: list[Fact] = []
    # The rulesets whose settings are known for the very version that was listed, and its time.
    up_to_date: dict[int, float | None] = {}
    failure: GitHubError | None = None

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except GitHubError as failure:
            if is_access_lost(failure):
                raise
            self.failure = self.failure or failure


def _is_unread(stored: Ruleset | None, listed: RulesetDetails) -> bool:
    """Whether the listing may be of a version that has not been read."""
    return (
        stored is None
        or stored.state != "present"
        or not stored.checked_at
        or (listed.updated_at or 0) > stored.updated_at
        or stored.settings.name != listed.settings.name
        or stored.settings.enforcement != listed.settings.enforcement
        # GitHub's times are whole seconds, so an edit just after such a read would not show.
        or stored.checked_at // 1 == stored.updated_at
    )


def _is_known(whole: RulesetDetails | None, stored: Ruleset | None, listed: RulesetDetails) -> bool:
    """Whether the version whose settings we have is the one that the sweep's query saw."""
    if whole is None:
        return not _is_unread(stored, listed)
    return None in (whole.updated_at, listed.updated_at) or whole.updated_at == listed.updated_at


class RulesetReader:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._stored: dict[int, Ruleset | None] = {}
        self._reached_before: defaultdict[int, set[int]] = defaultdict(set)
        self._reading: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._read: dict[int, RulesetDetails] = {}
        self._missing: set[int] = set()

    async def load(self, shown: dict[int, Shown]) -> None:
        """Look up what is stored for the whole batch at once."""
        for use in await self._batch.context.store.scan(rulesets.uses, list(shown)):
            self._reached_before[use.repository_id].add(use.ruleset_id)
        listed = {ruleset.id for each in shown.values() for ruleset in each.rulesets or ()}
        await self._look_up(listed.union(*self._reached_before.values()))

    async def _look_up(self, ids: set[int]) -> None:
        if wanted := list(ids - self._stored.keys()):
            account_id = self._batch.installation.account_id
            found = await self._batch.context.store.scan(rulesets.of_account, account_id, wanted)
            self._stored |= {id: found.get(id) for id in wanted}

    async def read(self, repository_id: int, shown: Shown, requiring: Collection[int]) -> Found:
        found, listing = Found(), shown.rulesets
        with found.noting_failure():
            if listing is None:
                listing = await self._batch.rest(shown.name).rulesets()
                await self._look_up({each.id for each in listing})
            for id in self._reached_before[repository_id] - {each.id for each in listing}:
                if await self._is_gone(shown.name, id):
                    found.facts.append(RulesetUnlisted(id, repository_id))
        for listed in listing or ():
            whole, stored = None, self._stored[listed.id]
            with found.noting_failure():
                whole = await self._whole(shown.name, listed, is_requiring=listed.id in requiring)
            found.facts.append(RulesetRead(whole or listed, repository_id, whole is not None))
            if _is_known(whole, stored, listed):
                found.up_to_date[listed.id] = listed.updated_at
        return found

    async def _whole(
        self, name: str, listed: RulesetDetails, *, is_requiring: bool
    ) -> RulesetDetails | None:
        """None where it need not be read, or GitHub does not show it."""
        batch, stored = self._batch, self._stored[listed.id]
        async with self._reading[listed.id]:
            if whole := self._read.get(listed.id):
                return whole
            if _is_unread(stored, listed) or (is_requiring and batch.is_requested):
                whole = await batch.rest(name).ruleset(listed.id)
            elif stored and is_requiring:
                # GitHub does not promise that a change of the bypass list moves the ruleset's time.
                read = partial(Rest.ruleset, id=listed.id)
                whole = await batch.recheck(name, stored.checked_at, batch.recheck_seconds, read)
            if whole:
                self._read[listed.id] = whole
            return whole

    async def _is_gone(self, name: str, id: int) -> bool:
        """Absence from a listing counts once a direct read, for any of the batch, agrees."""
        stored = self._stored[id]
        if stored is None or stored.state != "present":
            return True
        async with self._reading[id]:
            if id not in self._missing and not await self._batch.rest(name).ruleset(id):
                self._missing.add(id)
        return id in self._missing
