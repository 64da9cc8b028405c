"""Whether default branches require a pull request, read for many repositories in each query."""

from reconcile.context import JobContext
from reconcile.github.failures import GraphQLError, Transient
from reconcile.github.nodes import read_nodes
from reconcile.jobs.protection import graphql, rest
from reconcile.jobs.protection.graphql import RepositoryNode
from reconcile.jobs.protection.verdicts import Evidence, protection
from store.facts import Fact
from store.facts.protection import DefaultBranchRead, ProtectionRead, RulesetUnlisted
from store.queries import repositories
from store.tables.installations import Repository
from store.tables.protection import Protection
from store.vocabulary import DAY, Priority

# Two connections for each: 100 in all, which GitHub charges as one point.
REPOSITORIES_IN_A_QUERY = 50


async def sweep(context: JobContext) -> None:
    ids = list(context.lease.subjects)
    stored = await context.store.scan(repositories.protections, ids)
    known_rulesets = await context.store.scan(repositories.ruleset_ids, ids)
    answers: dict[int, tuple[RepositoryNode, list[GraphQLError]]] = {}
    async for repository, node, errors in read_nodes(
        context.client,
        graphql.QUERY,
        RepositoryNode,
        context.lease.repositories,
        REPOSITORIES_IN_A_QUERY,
        administration=context.is_granted("administration"),
    ):
        if isinstance(node, Transient):
            await context.unreadable(repository.id, node)
        else:
            answers[repository.id] = node, errors

    async def conclude(repository: Repository) -> list[Fact]:
        node, errors = answers[repository.id]
        branch = node.default_branch_ref.name if node.default_branch_ref else None
        evidence = graphql.evidence(node, errors)
        if evidence and protection(evidence).pull_request == "not_required":
            is_routine = context.lease.priority >= Priority.SWEEP
            evidence = (
                _confirmed_absence(stored.get(repository.id), node, context.clock())
                if is_routine
                else None
            )
        if evidence is None:
            approvals = graphql.classic_approvals(node)
            evidence = await rest.evidence(context, repository, branch, approvals)
        rulesets = graphql.rulesets(node, errors)
        if rulesets is None:
            rulesets = await rest.rulesets(context, repository)
        seen = {each.id: each.fact(repository.installation_id, repository.id) for each in rulesets}
        gone = [
            RulesetUnlisted(absent, repository.id)
            for absent in known_rulesets[repository.id] - seen.keys()
            if not await rest.ruleset(context, repository, absent)
        ]
        required_by = {
            each: (seen[each].updated_at or 0) if each in seen else 0 for each in evidence.rules
        }
        verdict = ProtectionRead(repository.id, branch, protection(evidence), required_by)
        return [*seen.values(), *gone, DefaultBranchRead(repository.id, branch), verdict]

    await context.for_each([r for r in context.lease.repositories if r.id in answers], conclude)


def _confirmed_absence(
    stored: Protection | None, node: RepositoryNode, now: float
) -> Evidence | None:
    """GraphQL does not document what it hides, so a claim of absence stands on a REST read."""
    if stored is None or stored.pull_request != "not_required":
        return None
    if stored.reason == "no_rule":
        return Evidence()
    # Only REST tells that the plan lacks rules, so an upgrade is looked for once a day.
    is_from_today = (stored.checked_at or 0) // DAY == now // DAY
    return Evidence(plan_lacks_rules=True) if is_from_today and node.is_private else None
