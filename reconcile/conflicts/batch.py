"""Turning a job's reads into facts: at once, or together where they need a merge."""

import random
from collections import defaultdict
from collections.abc import Mapping

from reconcile.concurrency import map_concurrently
from reconcile.conflicts.judge import Judge, Read, repository_news
from reconcile.context import JobContext
from store.tables.pulls import Branch

# A merge waits for this many reads at most, to share its queries with those that they call for.
READS_BEFORE_MERGING = 500
REPOSITORIES_AT_ONCE = 4


class ReadBatch:
    def __init__(self, context: JobContext, branches: Mapping[tuple[int, str], Branch]) -> None:
        self._context = context
        # One jitter for all, so that pull requests read together are due together again.
        self._judge = Judge(context.client, branches, context.settle_seconds, random.random())
        self._unmerged: defaultdict[int, list[Read]] = defaultdict(list)
        self._count = 0

    async def add(self, read: Read) -> None:
        await self._context.add_facts(read.repository.id, *repository_news(read))
        if self._judge.needs_github(read):
            self._unmerged[read.repository.id].append(read)
        else:
            await self._judge_and_add([read])
        self._count += 1
        if self._count % READS_BEFORE_MERGING == 0:
            await self.merge()

    async def merge(self) -> None:
        """Must follow the last `add`."""
        unmerged, self._unmerged = self._unmerged, defaultdict(list)
        await map_concurrently(self._merge_and_store, unmerged.values(), REPOSITORIES_AT_ONCE)

    async def _merge_and_store(self, reads: list[Read]) -> None:
        await self._judge_and_add(reads)
        # A trigger need not wait for other repositories' merges.
        await self._context.checkpoint(reads[0].repository.id)

    async def _judge_and_add(self, reads: list[Read]) -> None:
        facts = [each.fact for each in await self._judge.judge(reads)]
        await self._context.add_facts(reads[0].repository.id, *facts)
