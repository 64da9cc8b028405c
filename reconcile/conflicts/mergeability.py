"""One GraphQL read gives a pull request's head, its base's live tip and GitHub's answer."""

import random
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from reconcile.conflicts.belief import judge
from reconcile.github.nodes import Node
from store.apply.pull_order import pushed_since_read
from store.facts.pulls import PullDetails, PullRead
from store.scalars import Id, Text, Time, seconds
from store.tables.pulls import BaseBranch, Belief, Pull
from store.vocabulary import Clock, Mergeability, PullState

FIELDS = """
fragment Pull on PullRequest {
  id number state isDraft isCrossRepository updatedAt mergeable
  headRefName headRefOid baseRefName baseRef { target { oid } }
}"""

_STATES: dict[str, PullState] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}
_ANSWERS: dict[str, Mergeability] = {"MERGEABLE": "mergeable", "CONFLICTING": "conflicting"}


class _Commit(Node):
    oid: Text


class _Ref(Node):
    target: _Commit | None


class PullNode(Node):
    id: Text
    number: Id
    state: Literal["OPEN", "CLOSED", "MERGED"]
    is_draft: bool
    is_cross_repository: bool
    updated_at: Time
    mergeable: str
    head_ref_name: Text
    head_ref_oid: Text
    base_ref_name: Text
    base_ref: _Ref | None

    @property
    def answer(self) -> Mergeability:
        return _ANSWERS.get(self.mergeable, "unknown")

    def details(self) -> PullDetails:
        return PullDetails(
            number=self.number,
            node_id=self.id,
            state=_STATES[self.state],
            head_ref=self.head_ref_name,
            head_sha=self.head_ref_oid,
            base_ref=self.base_ref_name,
            from_fork=self.is_cross_repository,
            draft=self.is_draft,
            updated_at=seconds(self.updated_at),
        )


class Judge:
    """Weighs reads against the rows as they were stored before those reads began."""

    def __init__(
        self,
        bases: Mapping[tuple[int, str], BaseBranch],
        settle: float,
        clock: Clock,
        *,
        eager: bool = True,
    ) -> None:
        self._bases, self._settle, self._eager, self._clock = bases, settle, eager, clock
        # One for all, so that pull requests read together are due together again.
        self._jitter = random.random()

    def fact(self, repository_id: int, stored: Pull | None, node: PullNode) -> PullRead:
        read = node.details()
        tip = node.base_ref.target.oid if node.base_ref and node.base_ref.target else None
        earlier = _still_applies(stored, read) if stored else None
        judgement = judge(
            earlier,
            node.answer,
            base_moved=bool(stored and earlier and self._base_moved(stored, tip)),
            now=self._clock(),
            settle=self._settle,
            eager=self._eager,
            jitter=self._jitter,
        )
        return PullRead(repository_id, read, tip, judgement)

    def _base_moved(self, stored: Pull, tip: str | None) -> bool:
        base = self._bases.get((stored.repository_id, stored.base_ref))
        # The API can lag: a push that it does not show yet is a move all the same.
        push_is_unseen = base and pushed_since_read(base, stored) and base.pushed_sha != tip
        return tip != stored.base_sha or bool(push_is_unseen)


def _still_applies(stored: Pull, read: PullDetails) -> Belief | None:
    if (stored.head_sha, stored.base_ref) != (read.head_sha, read.base_ref):
        return None
    if stored.belief and read.updated_at > stored.updated_at:
        # Something happened unheard. The head may have left and come back since that UNKNOWN.
        return replace(stored.belief, saw_unknown=False)
    return stored.belief
