"""One pass over leased work: what a job is given, and where it puts what it finds."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from reconcile.concurrency import map_concurrently
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError, Refused, Transient, UnexpectedShape, Wait
from reconcile.github.nodes import Unreadable
from store.database import Store
from store.facts import Fact
from store.facts.reads import LookAgain
from store.queue import leases
from store.queue.leases import Deferred, Done, Failed, Lease, Outcome
from store.tables.installations import Repository
from store.tables.troubles import FailureCause

FACTS_IN_A_TRANSACTION = 200
REST_CALLS_AT_ONCE = 4


class JobSettings(Protocol):
    @property
    def settle_seconds(self) -> float: ...
    @property
    def watched_files(self) -> tuple[str, ...]: ...


class JobContext:
    def __init__(self, store: Store, github: GitHub, lease: Lease, settings: JobSettings) -> None:
        self.store, self.github, self.lease = store, github, lease
        self.clock = store.clock
        self.settle_seconds, self.watched_files = settings.settle_seconds, settings.watched_files
        self.installation = lease.installation
        self.client = github.app
        if lease.installation:
            epoch = lease.installation.token_epoch
            self.client = github.installation(lease.installation_id, epoch, lease.priority)
        self.facts: dict[int, list[Fact]] = {subject: [] for subject in lease.subjects}
        self.outcomes: dict[int, Outcome] = {}

    def is_withheld(self, permission: str) -> bool:
        """False while the installation's permissions have yet to be read."""
        granted = self.installation.permissions if self.installation else None
        return granted is not None and permission not in granted

    async def add_facts(self, subject: int, *facts: Fact) -> None:
        self.facts[subject] += facts
        if len(self.facts[subject]) >= FACTS_IN_A_TRANSACTION:
            await self.checkpoint(subject)

    async def checkpoint(self, subject: int) -> None:
        """Store what has been found so far, without waiting for the end of the pass."""
        part, self.facts[subject] = self.facts[subject], []
        await self.store.write(leases.checkpoint, self.lease, subject, part)

    def set_outcome(self, subject: int, outcome: Outcome | GitHubError) -> None:
        """Only a subject's first outcome counts."""
        self.outcomes.setdefault(subject, _as_outcome(outcome, if_answered="unreadable"))

    def set_remaining_outcomes(self, outcome: Outcome | GitHubError) -> None:
        for subject in self.lease.subjects:
            self.outcomes.setdefault(subject, _as_outcome(outcome, if_answered="refused"))

    async def unreadable(self, repository_id: int, failure: Transient) -> None:
        self.set_outcome(repository_id, failure)
        if isinstance(failure, Unreadable) and failure.is_hidden:
            await self.add_facts(repository_id, LookAgain("repository", repository_id))

    async def for_each(
        self,
        repositories: Sequence[Repository],
        read: Callable[[Repository], Awaitable[Sequence[Fact]]],
    ) -> None:
        """Read repositories a few at a time. One that fails does not fail another."""

        async def read_one(repository: Repository) -> None:
            try:
                await self.add_facts(repository.id, *await read(repository))
                self.set_outcome(repository.id, Done())
            except GitHubError as failure:
                if is_access_lost(failure):
                    raise
                self.set_outcome(repository.id, failure)

        await map_concurrently(read_one, repositories, REST_CALLS_AT_ONCE)


def _as_outcome(outcome: Outcome | GitHubError, if_answered: FailureCause) -> Outcome:
    if isinstance(outcome, Wait):
        return Deferred(outcome.until, is_rate_limited=not outcome.is_pacing)
    if isinstance(outcome, GitHubError):
        was_answered = isinstance(outcome, Refused | Unreadable | UnexpectedShape)
        cause = if_answered if was_answered else "outage"
        return Failed(str(outcome), retry=isinstance(outcome, Transient), cause=cause)
    return outcome


def is_access_lost(failure: GitHubError) -> bool:
    return isinstance(failure, Refused) and failure.reason in ("suspended", "uninstalled")


async def unless_refused[T](call: Awaitable[T], *reasons: str) -> T | None:
    """None where GitHub's refusal, for one of these reasons, is itself the answer."""
    try:
        return await call
    except Refused as refusal:
        if refusal.reason not in reasons:
            raise
    return None


def path_of(name: str) -> dict[str, str]:
    owner, _, repo = name.partition("/")
    return {"owner": owner, "repo": repo}
