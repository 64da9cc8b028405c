"""The check made at the moment a push token is asked for. Stored state alone never says yes."""

import asyncio
from typing import Literal

from msgspec import Struct

from ingest.shapes import Ref
from reconcile.conflicts.buildable import why_not_buildable
from reconcile.conflicts.mergeability import FIELDS, Judge, PullNode
from reconcile.context import is_access_lost, path_of, unless_refused
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError, Transient
from reconcile.github.nodes import Node, Unreadable
from reconcile.jobs.installations import read_installation
from store.apply import apply
from store.apply.pull_order import read_lags
from store.database import Store
from store.db.transaction import Cause
from store.facts import Fact
from store.facts.protection import DefaultBranchRead
from store.facts.reads import LookAgain
from store.queries import triggers
from store.queries.triggers import Situation
from store.scalars import Text
from store.vocabulary import DEFAULT_FACTORY, Priority

DEADLINE_SECONDS = 10
READS = 3
REREAD_PAUSE_SECONDS = 0.3

QUERY = (
    """
query Verify($pull: ID!, $repository: ID!) {
  pull: node(id: $pull) { ...Pull }
  repository: node(id: $repository) {
    ... on Repository { nameWithOwner defaultBranchRef { name } }
  }
}"""
    + FIELDS
)

Objection = Literal["conflict_resolution_off", "conflict_not_live", "conflict_not_buildable"]


class _Branch(Node):
    name: Text


class _Repository(Node):
    name_with_owner: Text
    default_branch_ref: _Branch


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


def confirms(situation: Situation, pull: PullNode, default_branch: str, now: float) -> bool:
    """Whether this read, by itself, supports a build for the trigger."""
    read, trigger = pull.details(), situation.trigger
    return (
        not read_lags(situation.pull, read, now)
        and read.state == "open"
        and (read.head_sha, read.base_ref) == (trigger.head_sha, trigger.base_ref)
        and pull.answer != "mergeable"
        and not why_not_buildable(read, default_branch)
    )


class Verifier:
    def __init__(self, store: Store, github: GitHub, settle_seconds: float) -> None:
        self._store, self._github, self._settle_seconds = store, github, settle_seconds
        self._begun: dict[str, asyncio.Task[bool]] = {}
        self._queued: dict[str, asyncio.Task[bool]] = {}

    async def verify(self, factory: str, trigger_id: str) -> Situation:
        """How things stand after asking GitHub; no `objection` to that means yes."""
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                for _ in range(READS):
                    is_confirmed = await self._shared_read(trigger_id)
                    situation = await self._store.read(triggers.situation, factory, trigger_id)
                    if is_confirmed or objection(situation):
                        return situation
                    # The read lagged, lost a race or left a doubt, and so settled nothing yet.
                    await asyncio.sleep(REREAD_PAUSE_SECONDS)
        except TimeoutError:
            raise Transient("GitHub did not answer in time") from None
        raise Transient("GitHub's answers neither confirm nor end the trigger")

    async def _shared_read(self, trigger_id: str) -> bool:
        """Callers share a read only if it begins after they arrive."""
        if trigger_id not in self._queued:
            task = self._queued[trigger_id] = asyncio.create_task(self._read_in_turn(trigger_id))
            # Its callers may all have given up by the time that it fails.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._queued[trigger_id])

    async def _read_in_turn(self, trigger_id: str) -> bool:
        if earlier := self._begun.get(trigger_id):
            await asyncio.wait([earlier])
        self._begun[trigger_id] = self._queued.pop(trigger_id)
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return await self._read(trigger_id)
        finally:
            del self._begun[trigger_id]

    async def _read(self, trigger_id: str) -> bool:
        before = await self._store.read(triggers.situation, DEFAULT_FACTORY, trigger_id)
        repository, installation = before.repository, before.installation
        client = self._github.installation(
            installation.id, installation.token_epoch, Priority.VERIFY
        )
        client.identity.budget.learn(before.quotas)
        try:
            ids = {"pull": before.pull.node_id, "repository": repository.node_id}
            answer, errors = await client.graphql(QUERY, _Answer, **ids)
        except GitHubError as failure:
            if not is_access_lost(failure):
                raise
            await self._save(
                before, await read_installation(self._store, self._github, installation.id)
            )
            return False
        if errors or answer.pull is None or answer.repository is None:
            if not Unreadable(errors).is_hidden:
                raise Unreadable(errors)
            return await self._doubt_access(before)
        default_branch = answer.repository.default_branch_ref.name
        judge = Judge(
            {(repository.id, before.base.name): before.base},
            self._settle_seconds,
            self._store.clock,
        )
        read = judge.fact(repository.id, before.pull, answer.pull)
        await self._save(before, DefaultBranchRead(repository.id, default_branch), read)
        if not confirms(before, answer.pull, default_branch, self._store.clock()):
            return False
        # A public repository stays readable after it has left the installation.
        path = path_of(answer.repository.name_with_owner)
        call = self._github.app.get("/repos/{owner}/{repo}/installation", Ref, **path)
        holder = await unless_refused(call, "not_found")
        return holder == Ref(installation.id) or await self._doubt_access(before)

    async def _doubt_access(self, before: Situation) -> Literal[False]:
        await self._save(before, LookAgain("repository", before.repository.id))
        return False

    async def _save(self, before: Situation, *facts: Fact) -> None:
        await self._store.write(apply, Cause(start_serial=before.start_serial), facts)
