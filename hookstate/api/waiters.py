"""Long polls. One task follows the feed for all of them, and wakes only those with news."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from store.database import Store
from store.errors import StoreError
from store.queries import events
from store.tenants import scope

# An event type, a repository and a factory; None is any.
type Topic = tuple[str | None, int | None, str | None]

PAUSE_SECONDS = 0.02


class Waiters:
    def __init__(self, store: Store) -> None:
        self.is_closed = False
        self._store = store
        self._committed = store.on_commit()
        self._waiting: defaultdict[Topic, set[asyncio.Event]] = defaultdict(set)
        self._unsearched_from: int | None = None

    async def wait(
        self,
        position: int,
        factory: str,
        types: Sequence[str],
        repository_id: int | None,
        seconds: float,
    ) -> None:
        """Return when there may be news after `position`, or when the time is up."""
        audience = None if scope.sees_all(factory) else factory
        topics = [(kind, repository_id, audience) for kind in set(types) or [None]]
        woken = asyncio.Event()
        for topic in topics:
            self._waiting[topic].add(woken)
        self._search_from(position)
        self._committed.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()
        finally:
            for topic in topics:
                self._waiting[topic].discard(woken)
                if not self._waiting[topic]:
                    del self._waiting[topic]

    async def follow(self) -> None:
        while await self._committed.wait():
            self._committed.clear()
            position, self._unsearched_from = self._unsearched_from, None
            if position is not None and self._waiting:
                try:
                    position, news = await self._store.read(events.topics, position)
                    self._wake(news)
                except StoreError:
                    self._wake_all()
                self._search_from(position)
            await asyncio.sleep(PAUSE_SECONDS)

    def close(self) -> None:
        self.is_closed = True
        self._wake_all()

    def _search_from(self, position: int) -> None:
        self._unsearched_from = min(position, self._unsearched_from or position)

    def _wake(self, news: Sequence[tuple[str, int | None, str | None]]) -> None:
        for kind, repository_id, factory in news:
            if repository_id is None:
                # News of an installation or a factory is rare, and its audience is not in the hint.
                self._wake_all()
                return
            for topic in product((kind, None), (repository_id, None), [factory]):
                for woken in self._waiting.get(topic, ()):
                    woken.set()

    def _wake_all(self) -> None:
        for woken in set().union(*self._waiting.values()):
            woken.set()
