"""From reads of pull requests to facts: making the merges that they call for, and deciding."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reconcile.conflicts.decision import Earlier, Pace, PullEvidence, decide, needs_merge
from reconcile.conflicts.git_objects import CannotMerge, GitObjects
from reconcile.conflicts.merge_bases import Pair
from reconcile.conflicts.mergeability import PullNode
from reconcile.conflicts.proof import merge_all
from reconcile.context import is_access_lost
from reconcile.github.client import Client
from reconcile.github.failures import GitHubError, Wait
from store.apply.pull_order import (
    BEHIND_ITS_WEBHOOKS,
    base_moved,
    read_lags,
    tip_doubt_seconds,
    tip_lags,
)
from store.facts import Fact
from store.facts.pulls import PullRead
from store.facts.repositories import RepositoryRead
from store.tables.installations import Repository
from store.tables.pulls import Branch, Merge, Pull


class Read(NamedTuple):
    """A pull request as GitHub shows it, and as it was stored before that read began."""

    repository: Repository
    stored: Pull | None
    node: PullNode
    eager: bool = True
    was_nudged: bool = False


class Judged(NamedTuple):
    fact: PullRead
    # Why a merge that was needed could not be made.
    failure: GitHubError | None


def repository_news(read: Read) -> list[Fact]:
    """To be stored before the pull request, since it decides whether that may be."""
    repository, node = read.repository, read.node
    name, is_archived = node.repository.name_with_owner, node.repository.is_archived
    if (name, is_archived) == (repository.name, repository.archived):
        return []
    return [RepositoryRead(repository.id, name, is_archived)]


class Judge:
    def __init__(
        self,
        client: Client,
        branches: Mapping[tuple[int, str], Branch],
        settle: float,
        jitter: float = 0,
    ) -> None:
        self._client, self._branches = client, branches
        self._settle, self._jitter, self._clock = settle, jitter, client.github.clock

    def needs_github(self, read: Read) -> bool:
        """Whether judging this read takes a merge that has yet to be made."""
        return isinstance(self._merge_or_pair(read), Pair)

    async def judge(self, reads: Sequence[Read]) -> list[Judged]:
        """Reads from one repository."""
        wanted = [self._merge_or_pair(read) for read in reads]
        made: dict[Pair, Merge | GitHubError] = {}
        if pairs := list(dict.fromkeys(each for each in wanted if isinstance(each, Pair))):
            repository, name = reads[0].repository, reads[0].node.repository.name_with_owner
            objects = GitObjects(self._client, repository.id, repository.node_id, name)
            made = await merge_all(objects, pairs)
        for outcome in made.values():
            if isinstance(outcome, GitHubError) and is_access_lost(outcome):
                raise outcome
        now = self._clock()
        return [
            self._judged(read, made[each] if isinstance(each, Pair) else each, now)
            for read, each in zip(reads, wanted, strict=True)
        ]

    def _merge_or_pair(self, read: Read) -> Merge | Pair | GitHubError | None:
        """The stored merge of these very commits, or else those to merge if that is needed."""
        stored, node, now = read.stored, read.node, self._clock()
        if node.state != "OPEN" or node.repository.is_archived or node.head_trails:
            return None
        head, base = node.head_ref_oid, node.base_tip
        known = stored.merge if stored else None
        if known and (known.head_sha, known.base_sha) != (head, base):
            known = None
        if not needs_merge(_earlier(read), node.answer):
            return known
        if base is None:
            return CannotMerge("the base branch does not exist")
        own_head = None if node.is_cross_repository else self._branch(read, node.head_ref_name)
        if (
            (stored and read_lags(stored, node.details(), now))
            or tip_lags(self._branch(read, node.base_ref_name), base, now)
            or tip_lags(own_head, head, now)
        ):
            return CannotMerge(BEHIND_ITS_WEBHOOKS)
        return known or Pair(head, base)

    def _judged(self, read: Read, outcome: Merge | GitHubError | None, now: float) -> Judged:
        stored, node = read.stored, read.node
        base = self._branch(read, node.base_ref_name)
        failure = outcome if isinstance(outcome, GitHubError) else None
        evidence = PullEvidence(
            node.answer,
            base_moved=stored is not None and base_moved(base, stored, node.base_tip),
            head_trails=node.head_trails,
            was_nudged=read.was_nudged,
            merge=outcome if isinstance(outcome, Merge) else None,
            error=f"the merge could not be made: {failure}" if failure else None,
            blocked_until=failure.until if isinstance(failure, Wait) else 0,
            tip_in_doubt_for=tip_doubt_seconds(base, node.base_tip, now),
        )
        judgement = decide(
            _earlier(read), evidence, Pace(now, self._settle, read.eager, self._jitter)
        )
        fact = PullRead(read.repository.id, node.details(), node.head_tip, node.base_tip, judgement)
        return Judged(fact, failure)

    def _branch(self, read: Read, name: str) -> Branch | None:
        return self._branches.get((read.repository.id, name))


def _earlier(read: Read) -> Earlier:
    stored, node = read.stored, read.node
    if not stored or (stored.head_sha, stored.base_ref) != (node.head_ref_oid, node.base_ref_name):
        return Earlier()
    return Earlier(stored.belief, stored.mergeability, stored.trigger_id is not None)
