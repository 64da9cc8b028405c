"""The parts of an access report that cost REST calls for each repository."""

from msgspec import Struct

from reconcile.context import JobContext, path_of, unless_refused
from reconcile.jobs.protection import rest, verdicts
from store.facts import Fact
from store.facts.protection import BypassRead, EnvironmentsRead
from store.queries import repositories
from store.scalars import Text
from store.tables.installations import Repository

ENVIRONMENTS = "/repos/{owner}/{repo}/environments"


class _BranchPolicy(Struct):
    custom_branch_policies: bool


class _Environment(Struct):
    name: Text
    deployment_branch_policy: _BranchPolicy | None = None


class _Pattern(Struct):
    name: str
    type: str = "branch"


async def read_bypass(context: JobContext) -> None:
    stored = await context.store.scan(repositories.protections, list(context.lease.subjects))

    async def read(repository: Repository) -> list[Fact]:
        required_by = stored[repository.id].required_by
        found = [await rest.ruleset(context, repository, each) for each in required_by]
        modes = [each.current_user_can_bypass if each else None for each in found]
        can_bypass = verdicts.app_can_bypass(modes) if modes else None
        return [BypassRead(repository.id, required_by, can_bypass)]

    await context.for_each(context.lease.repositories, read)


async def read_environments(context: JobContext) -> None:
    stored = await context.store.scan(repositories.protections, list(context.lease.subjects))

    async def read(repository: Repository) -> list[Fact]:
        if context.is_granted("actions"):
            call = _open_environments(context, repository)
            return [
                EnvironmentsRead(repository.id, await unless_refused(call, "plan", "not_found"))
            ]
        # Were this to count as the day's read, accepting the permission would show nothing new.
        was_known = stored[repository.id].open_environments is not None
        return [EnvironmentsRead(repository.id, None)] if was_known else []

    await context.for_each(context.lease.repositories, read)


async def _open_environments(context: JobContext, repository: Repository) -> list[str]:
    path = path_of(repository.name)
    names = []
    for environment in await context.client.all(ENVIRONMENTS, _Environment, "environments", **path):
        policy = environment.deployment_branch_policy
        if policy and policy.custom_branch_policies:
            url = ENVIRONMENTS + "/{name}/deployment-branch-policies"
            patterns = await context.client.all(
                url, _Pattern, "branch_policies", name=environment.name, **path
            )
            if verdicts.admits_any_branch([p.name for p in patterns if p.type == "branch"]):
                names.append(environment.name)
        elif policy is None:
            names.append(environment.name)
    return sorted(names)
