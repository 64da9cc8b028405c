"""The protection job: one query for many repositories, then REST for what that leaves open."""

from reconcile.context import JobContext
from reconcile.github.failures import GitHubError, Transient
from reconcile.jobs import files
from reconcile.jobs.protection import graphql, verdicts
from reconcile.jobs.protection.batch import RECHECKED_DAILY_FROM, Batch
from reconcile.jobs.protection.branches import BranchReader, shows_no_requirement
from reconcile.jobs.protection.environments import read_environments
from reconcile.jobs.protection.graphql import Shown
from reconcile.jobs.protection.rulesets import RulesetReader
from store.facts import Fact
from store.facts.protection import DefaultBranchRead, ProtectionDoubted, ProtectionRead
from store.facts.repositories import RepositoryRead
from store.queries import protection
from store.tables.installations import Installation, Repository


async def sweep(context: JobContext) -> None:
    installation, store = context.installation, context.store
    assert installation is not None
    shown = await _query(context, installation)
    await files.from_sweep(context, {id: each.watched for id, each in shown.items()})
    protections = await store.scan(protection.by_repository, list(shown))
    size = await store.scan(protection.count_repositories, installation.id, RECHECKED_DAILY_FROM)
    batch = Batch(context, installation, size)
    branches, rulesets = BranchReader(batch, [*shown.values()]), RulesetReader(batch)
    await rulesets.load(shown)

    async def conclude(repository: Repository) -> list[Fact]:
        """What was found is stored even if a later part fails."""
        id, seen, stored = repository.id, shown[repository.id], protections[repository.id]
        if seen.branch is None and not seen.is_empty:
            seen = seen._replace(branch=await batch.rest(seen.name).default_branch())
            await context.add_facts(id, DefaultBranchRead(id, seen.branch))
        try:
            evidence = await branches.read(seen, stored)
        except GitHubError:
            if shows_no_requirement(seen) and stored.pull_request != "not_required":
                await context.add_facts(id, ProtectionDoubted(id))
            raise
        found = await rulesets.read(id, seen, evidence.rules)
        environments, failure = await read_environments(batch, seen, stored, evidence)
        read = ProtectionRead(
            repository_id=id,
            branch=seen.branch,
            verdict=verdicts.protection(evidence),
            required_by=dict(evidence.rules),
            up_to_date=found.up_to_date,
            classic_exempts_app=evidence.classic.exempts_app,
            confirmed_at=evidence.confirmed_at,
            environments=environments,
        )
        await context.add_facts(id, *found.facts, read)
        if failure := found.failure or failure:
            raise failure
        return []

    await context.for_each([r for r in context.lease.repositories if r.id in shown], conclude)


async def _query(context: JobContext, installation: Installation) -> dict[int, Shown]:
    """What GraphQL shows of the repositories that are still ours to read."""
    found = {}
    for repository, shown in await graphql.read(
        context.client, installation, context.lease.repositories, context.watched_files
    ):
        id = repository.id
        if isinstance(shown, Transient):
            await context.unreadable(id, shown)
            continue
        if shown.name != repository.name or shown.is_archived:
            await context.add_facts(id, RepositoryRead(id, shown.name, shown.is_archived))
        if not repository.shares_owner_with(shown.name):
            # A public repository stays readable after a transfer, under its new owner's rules.
            context.set_outcome(id, Transient("GitHub shows it under another owner's name"))
        elif not shown.is_archived:
            found[id] = shown
            await context.add_facts(id, DefaultBranchRead(id, shown.branch))
    return found
