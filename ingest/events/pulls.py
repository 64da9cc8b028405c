"""Pull requests, and the pushes to their branches. No payload ever reports a conflict."""

from typing import Literal

from msgspec import Struct

from ingest.events.payload import RepositoryPayload
from ingest.shapes import Ref
from store.facts import Fact
from store.facts.files import DefaultBranchMoved
from store.facts.protection import ProtectionRulesChanged
from store.facts.pulls import BranchPushed, PullDelivered, PullDetails
from store.scalars import Id, Text, Time, seconds

DELETED_USER = "ghost"


class Head(Struct):
    ref: Text
    sha: Text
    # None once the fork has been deleted.
    repo: Ref | None = None


class Base(Struct):
    ref: Text


class Author(Struct):
    login: Text


class PullRequest(Struct):
    number: Id
    node_id: Text
    state: Literal["open", "closed"]
    updated_at: Time
    head: Head
    base: Base
    user: Author | None = None
    draft: bool | None = None
    merged: bool | None = None
    merged_at: str | None = None


class PullRequestEvent(RepositoryPayload, kw_only=True):
    pull_request: PullRequest
    before: Text | None = None

    def facts(self) -> list[Fact]:
        pull = self.pull_request
        details = PullDetails(
            number=pull.number,
            node_id=pull.node_id,
            state="merged" if pull.merged or pull.merged_at else pull.state,
            head_ref=pull.head.ref,
            head_sha=pull.head.sha,
            base_ref=pull.base.ref,
            from_fork=pull.head.repo is None or pull.head.repo.id != self.repository.id,
            draft=bool(pull.draft),
            updated_at=seconds(pull.updated_at),
            author=pull.user.login if pull.user and pull.user.login != DELETED_USER else None,
        )
        moved_from = self.before if self.action == "synchronize" else None
        return [self.mention(), PullDelivered(self.repository.id, details, moved_from)]


class PushEvent(RepositoryPayload, kw_only=True):
    ref: Text
    after: Text
    before: Text | None = None
    created: bool = False
    deleted: bool = False
    forced: bool = False

    def facts(self) -> list[Fact]:
        facts = [self.mention()]
        branch = self.ref.removeprefix("refs/heads/")
        if branch != self.ref:
            tip = None if self.deleted else self.after
            is_fast_forward = not (self.forced or self.created or self.deleted)
            facts.append(
                BranchPushed(self.repository.id, branch, self.before, tip, is_fast_forward)
            )
            if branch == self.repository.default_branch:
                push = self.before, self.after
                facts.append(DefaultBranchMoved(self.repository.id, branch, push))
        if self.created and branch == self.repository.default_branch:
            # The first commit of an empty repository.
            facts.append(ProtectionRulesChanged(self.installation_id, self.repository.id))
        return facts
