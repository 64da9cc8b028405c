"""The check made at the moment a push token is asked for. Stored state alone never says yes."""

import asyncio
from typing import Literal

from msgspec import Struct

from ingest.shapes import Ref
from reconcile.conflicts.buildable import why_not_buildable
from reconcile.conflicts.judge import Judge, Judged, Read, repository_news
from reconcile.conflicts.mergeability import FIELDS, PullNode
from reconcile.context import is_access_lost, path_of, unless_refused
from reconcile.github.client import Client, GitHub
from reconcile.github.failures import GitHubError, Transient
from reconcile.github.nodes import Node, Unreadable
from reconcile.jobs.installations import read_installation
from store.apply import apply
from store.apply.pull_order import was_replaced
from store.database import Store
from store.db.transaction import Cause
from store.facts import Fact
from store.facts.protection import DefaultBranchRead
from store.facts.pulls import PullUnreadable
from store.facts.reads import LookAgain
from store.queries import triggers
from store.queries.triggers import Situation
from store.scalars import Text
from store.tables.pulls import Merge, Trigger
from store.vocabulary import DEFAULT_FACTORY, Priority

DEADLINE_SECONDS = 10
READS = 3
REREAD_PAUSE_SECONDS = 0.3

QUERY = (
    """
query Verify($pull: ID!, $repository: ID!) {
  pull: node(id: $pull) { ...Pull }
  repository: node(id: $repository) { ... on Repository { defaultBranchRef { name } } }
}"""
    + FIELDS
)

Objection = Literal["conflict_resolution_off", "conflict_not_live", "conflict_not_buildable"]


class _Branch(Node):
    name: Text


class _Repository(Node):
    default_branch_ref: _Branch | None


class _Answer(Struct):
    pull: PullNode | None
    repository: _Repository | None


def objection(situation: Situation) -> Objection | None:
    trigger = situation.trigger
    if not situation.resolve_conflicts:
        return "conflict_resolution_off"
    if trigger.ended_at is not None:
        return "conflict_not_live"
    if why_not_buildable(trigger, situation.repository.default_branch):
        return "conflict_not_buildable"
    return None


def proof_or_doubt(
    trigger: Trigger, node: PullNode, judged: Judged, default_branch: str | None
) -> Merge | GitHubError:
    """Whether one read, by itself, supports a build for the trigger."""
    read, merge = judged.fact.pull, judged.fact.judgement.merge
    if judged.failure:
        return judged.failure
    is_same = (read.head_sha, read.base_ref) == (trigger.head_sha, trigger.base_ref)
    is_buildable = not why_not_buildable(read, default_branch)
    if not (is_same and is_buildable and merge and merge.conflicting_files):
        return Transient("GitHub's answers neither confirm nor end the trigger")
    if node.answer == "mergeable":
        return Transient("the merge conflicts, but GitHub says MERGEABLE, which may be stale")
    return merge


def _was_outrun(merge: Merge, situation: Situation, start_serial: int) -> bool:
    trigger = situation.trigger
    return any(
        was_replaced(situation.branches.get((trigger.repository_id, name)), tip, start_serial)
        for name, tip in ((trigger.head_ref, merge.head_sha), (trigger.base_ref, merge.base_sha))
    )


class Verifier:
    def __init__(self, store: Store, github: GitHub, settle_seconds: float) -> None:
        self._store, self._github, self._settle_seconds = store, github, settle_seconds
        self._begun: dict[str, asyncio.Task[Merge | GitHubError]] = {}
        self._queued: dict[str, asyncio.Task[Merge | GitHubError]] = {}

    async def raise_if_blocked(self, situation: Situation) -> None:
        """Raises where GitHub has told us to wait, and makes no call."""
        await self._client(situation).raise_if_blocked()

    async def verify(self, asked: Situation) -> tuple[Situation, Merge | None]:
        """How things stand after asking GitHub, and the proof unless there is an `objection`."""
        try:
            return await asyncio.wait_for(self._read_until_settled(asked), DEADLINE_SECONDS)
        except TimeoutError:
            raise Transient("GitHub did not answer in time") from None

    async def _read_until_settled(self, asked: Situation) -> tuple[Situation, Merge | None]:
        reads = 0
        while True:
            found, reads = await self._shared_read(asked.trigger.id), reads + 1
            after = await self._store.read(triggers.situation, asked.factory, asked.trigger.id)
            if objection(after):
                return after, None
            if isinstance(found, Merge):
                # A push earns only one more read, or a busy base would never get a yes.
                if reads > 1 or not _was_outrun(found, after, asked.start_serial):
                    return after, found
            elif reads < READS and isinstance(found, Transient):
                # The read lagged, lost a race or left a doubt, and so settled nothing yet.
                await asyncio.sleep(REREAD_PAUSE_SECONDS)
            else:
                raise found

    async def _shared_read(self, trigger_id: str) -> Merge | GitHubError:
        """Callers share a read only if it begins after they arrive."""
        if trigger_id not in self._queued:
            task = self._queued[trigger_id] = asyncio.create_task(self._read_in_turn(trigger_id))
            # Its callers may all have given up by the time that it fails.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._queued[trigger_id])

    async def _read_in_turn(self, trigger_id: str) -> Merge | GitHubError:
        if earlier := self._begun.get(trigger_id):
            await asyncio.wait([earlier])
        self._begun[trigger_id] = self._queued.pop(trigger_id)
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return await self._read(trigger_id)
        finally:
            del self._begun[trigger_id]

    async def _read(self, trigger_id: str) -> Merge | GitHubError:
        before = await self._store.read(triggers.situation, DEFAULT_FACTORY, trigger_id)
        try:
            return await self._prove(before)
        except GitHubError as failure:
            if not is_access_lost(failure):
                raise
            news = await read_installation(self._store, self._github, before.installation.id)
            await self._save(before, news)
            return Transient(str(failure))

    async def _prove(self, before: Situation) -> Merge | GitHubError:
        repository, client = before.repository, self._client(before)
        ids = {"pull": before.pull.node_id, "repository": repository.node_id}
        answer, errors = await client.graphql(QUERY, _Answer, **ids)
        node, look_again = answer.pull, LookAgain("repository", repository.id)
        if node is None or answer.repository is None or node.is_spoilt_by(errors):
            if not (failure := Unreadable(errors)).is_hidden:
                raise failure
            hidden = PullUnreadable(repository.id, before.pull.number, str(failure), True)
            await self._save(before, hidden if answer.repository else look_again)
            return failure

        judge = Judge(client, before.branches, self._settle_seconds)
        [judged] = await judge.judge([read := Read(repository, before.pull, node)])
        facts, default_branch = repository_news(read), repository.default_branch
        if branch := answer.repository.default_branch_ref:
            default_branch = branch.name
            facts.append(DefaultBranchRead(repository.id, branch.name))
        await self._save(before, *facts, judged.fact)
        found = proof_or_doubt(before.trigger, node, judged, default_branch)
        if isinstance(found, Merge) and not await self._is_still_held(before, node):
            await self._save(before, look_again)
            return Transient("the repository seems to have left its installation")
        return found

    async def _is_still_held(self, before: Situation, node: PullNode) -> bool:
        """A public repository stays readable after it has left the installation."""
        path = path_of(node.repository.name_with_owner)
        call = self._github.app.get("/repos/{owner}/{repo}/installation", Ref, **path)
        return await unless_refused(call, "not_found") == Ref(before.installation.id)

    def _client(self, situation: Situation) -> Client:
        installation = situation.installation
        return self._github.installation(installation.id, installation.token_epoch, Priority.VERIFY)

    async def _save(self, before: Situation, *facts: Fact) -> None:
        await self._store.write(apply, Cause(start_serial=before.start_serial), facts)
