"""Asking GitHub who holds the names that factories are being linked to."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Set
from contextlib import aclosing

from ingest import shapes
from reconcile.context import JobContext, is_access_lost, unless_refused
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError, Refused, Transient
from reconcile.github.nodes import read_nodes
from reconcile.jobs.installations import read_app
from reconcile.jobs.repositories import NAMES, NamedRepository, holder_of, read_held
from store.database import Store
from store.facts import Fact
from store.facts.links import NamesResolved, Target
from store.facts.reads import LookAgain
from store.facts.repositories import RepositoryHeld
from store.queries import factories
from store.queries.factories import Namesakes
from store.queue.work import APP
from store.tables.installations import NO_ACCOUNT, Repository
from store.vocabulary import Priority

NAMES_IN_A_QUERY = 100
# Past these, accounts are found in the listing, and unknown repositories wait for theirs.
MOST_ACCOUNTS_READ_SINGLY, MOST_REPOSITORIES_READ_SINGLY = 10, 20


async def bind_waiting(context: JobContext) -> None:
    """Only names that the store has heard of are asked about, so a misspelt one costs nothing."""
    waiting = await context.store.scan(factories.waiting_names)
    stored = await context.store.scan(factories.namesakes, waiting)
    lookup = NameLookup(context.store, context.github)
    await lookup.resolve(stored.accounts.keys() | stored.repositories.keys(), stored)
    await context.add_facts(APP, *lookup.facts, NamesResolved(lookup.targets))
    # A refusal concerns one tenant, and this work is everyone's. The next sweep asks again.
    if lookup.failure and not isinstance(lookup.failure, Refused):
        raise lookup.failure


class NameLookup:
    """Keeps what it has found so far, so that a failure or a deadline loses none of it."""

    def __init__(self, store: Store, github: GitHub) -> None:
        self._store, self._github = store, github
        self.targets: dict[str, Target] = {}
        # What the answers say that the store does not know yet.
        self.facts: list[Fact] = []
        self.failure: GitHubError | None = None

    async def resolve(
        self, names: Set[str], stored: Namesakes, seconds: float | None = None
    ) -> None:
        """`stored` only says where to look first."""
        try:
            async with asyncio.timeout(seconds):
                if names:
                    await self._resolve(names, stored)
        except TimeoutError:
            self.failure = self.failure or Transient("GitHub did not answer in time")

    async def _resolve(self, names: Set[str], stored: Namesakes) -> None:
        # Another App's key would bring in that App's installations.
        await self._attempt(read_app(self._store, self._github))
        if self.failure:
            return
        accounts = {name for name in names if "/" not in name}
        await self._attempt(self._find_accounts(accounts, stored))

        by_installation: defaultdict[int, list[Repository]] = defaultdict(list)
        for repository in stored.repositories.values():
            if repository.installation_id:
                by_installation[repository.installation_id].append(repository)
        for installation_id, repositories in by_installation.items():
            await self._attempt(self._confirm(installation_id, repositories))
        # Names that have changed hands come before those that may be misspelt.
        left = sorted(
            names - accounts - self.targets.keys(), key=lambda n: n not in stored.repositories
        )
        for name in left[:MOST_REPOSITORIES_READ_SINGLY]:
            await self._attempt(self._find_repository(name))

    async def _attempt(self, step: Awaitable[object]) -> None:
        try:
            await step
        except GitHubError as failure:
            if not is_access_lost(failure):
                self.failure = self.failure or failure

    async def _find_accounts(self, names: set[str], stored: Namesakes) -> None:
        app, left = self._github.app, set(names)

        def note(installation: shapes.Installation) -> None:
            seen = installation.fact()
            name = seen.account.lower()
            if name in left and seen.account_id != NO_ACCOUNT:
                left.remove(name)
                self.targets[name] = Target(seen.account_id)
                if name not in stored.accounts or stored.accounts[name].id != seen.id:
                    self.facts.append(seen)

        if len(names) <= MOST_ACCOUNTS_READ_SINGLY:
            for known in stored.accounts.values():
                call = app.get(f"/app/installations/{known.id}", shapes.Installation)
                if installation := await unless_refused(call, "not_found"):
                    note(installation)
        if left:
            async with aclosing(app.each("/app/installations", shapes.Installation)) as listing:
                async for installation in listing:
                    note(installation)
                    if not left:
                        break

    async def _confirm(self, installation_id: int, repositories: list[Repository]) -> None:
        client = self._github.installation(installation_id, None, Priority.REQUESTED)
        nodes = read_nodes(client, NAMES, NamedRepository, repositories, NAMES_IN_A_QUERY)
        async for stored, node, _ in nodes:
            if (
                isinstance(node, NamedRepository)
                and node.name_with_owner.lower() == stored.name_key
            ):
                self.targets[stored.name_key] = Target(stored.owner_id, stored.id)
            else:
                self.facts.append(LookAgain("repository", stored.id))

    async def _find_repository(self, name: str) -> None:
        holder = await holder_of(self._github, name)
        if holder is None or holder.suspended_at:
            return
        found = await read_held(self._github, holder, name, Priority.REQUESTED)
        self.facts.append(RepositoryHeld(found))
        if found.name.lower() == name:
            self.targets[name] = Target(found.owner_id, found.id)
