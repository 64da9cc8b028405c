"""One GraphQL read gives a pull request, the live tips of its branches and GitHub's answer."""

from typing import Literal

from msgspec import field

from reconcile.github.failures import GraphQLError
from reconcile.github.nodes import Node
from store.facts.pulls import PullDetails
from store.scalars import Id, Text, Time, seconds
from store.vocabulary import Mergeability, PullState

FIELDS = """
fragment Pull on PullRequest {
  id number state isDraft isCrossRepository updatedAt mergeable author { __typename login }
  headRefName headRefOid headRef { target { oid } } baseRefName baseRef { target { oid } }
  repository { nameWithOwner isArchived }
}"""

_STATES: dict[str, PullState] = {"OPEN": "open", "CLOSED": "closed", "MERGED": "merged"}
_ANSWERS: dict[str, Mergeability] = {"MERGEABLE": "mergeable", "CONFLICTING": "conflicting"}


class _Commit(Node):
    oid: Text


class _Ref(Node):
    target: _Commit | None


class _Author(Node):
    kind: str = field(name="__typename")
    login: Text


class _Repository(Node):
    name_with_owner: Text
    is_archived: bool


class PullNode(Node):
    id: Text
    number: Id
    state: Literal["OPEN", "CLOSED", "MERGED"]
    is_draft: bool
    is_cross_repository: bool
    updated_at: Time
    mergeable: str
    author: _Author | None
    head_ref_name: Text
    head_ref_oid: Text
    head_ref: _Ref | None
    base_ref_name: Text
    base_ref: _Ref | None
    repository: _Repository

    @property
    def answer(self) -> Mergeability:
        return _ANSWERS.get(self.mergeable, "unknown")

    @property
    def head_tip(self) -> str | None:
        return _tip(self.head_ref)

    @property
    def base_tip(self) -> str | None:
        return _tip(self.base_ref)

    @property
    def head_trails(self) -> bool:
        """Whether the head branch has left the commit that the pull request still shows."""
        if self.head_tip is None:
            # A fork may be deleted or private, and its pull request stays as it was.
            return not self.is_cross_repository
        return self.head_tip != self.head_ref_oid

    def is_spoilt_by(self, errors: list[GraphQLError]) -> bool:
        """The App need not be able to read a fork's branch."""
        return any(
            not (self.is_cross_repository and "headRef" in (error.path or ())) for error in errors
        )

    def details(self) -> PullDetails:
        # Webhooks and REST give a bot's login with this suffix, and GraphQL without.
        suffix = "[bot]" if self.author and self.author.kind == "Bot" else ""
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
            author=self.author.login + suffix if self.author else None,
        )


def _tip(ref: _Ref | None) -> str | None:
    return ref.target.oid if ref and ref.target else None
