"""Whether default branches require a pull request, read for many repositories in each query."""

import time

from msgspec import Struct, field

from ingest.events.protection import Ruleset
from ingest.shapes import Id, Text, Time
from reconcile.github.failures import GraphQLError, Transient, is_about_plan
from reconcile.github.nodes import Connection, N, Node, read_nodes
from reconcile.jobs import protection_by_rest as rest
from reconcile.reading import Reading
from reconcile.verdicts import Classic, Evidence, protection
from store.facts import DefaultBranchRead, Fact, ProtectionRead, RulesetUnlisted
from store.queries import repositories
from store.tables import Protection, Repository
from store.vocabulary import DAY, Priority

# Two connections for each: 100 in all, which GitHub charges as one point.
REPOSITORIES_IN_A_QUERY = 50

QUERY = """
query Protection($ids: [ID!]!, $administration: Boolean!) {
  nodes(ids: $ids) {
    ... on Repository {
      isEmpty isPrivate
      defaultBranchRef {
        name
        rules(first: 100) {
          pageInfo { hasNextPage }
          nodes {
            type
            parameters { ... on PullRequestParameters { requiredApprovingReviewCount } }
            repositoryRuleset { databaseId }
          }
        }
        refUpdateRule { requiredApprovingReviewCount }
        branchProtectionRule @include(if: $administration) {
          requiresApprovingReviews requiredApprovingReviewCount
        }
      }
      rulesets(first: 100, includeParents: true) {
        pageInfo { hasNextPage }
        nodes { databaseId name enforcement updatedAt source { __typename } }
      }
    }
  }
}"""


class _Reviews(Node):
    required_approving_review_count: int | None = None
    requires_approving_reviews: bool = False


class _RulesetId(Node):
    database_id: Id


class _Rule(Node):
    type: str
    parameters: _Reviews | None
    repository_ruleset: _RulesetId | None


class _Branch(Node):
    name: Text
    rules: Connection[_Rule] | None
    ref_update_rule: _Reviews | None
    branch_protection_rule: _Reviews | None = None

    def classic(self) -> Classic:
        if full := self.branch_protection_rule:
            approvals = full.required_approving_review_count or 0
            return approvals if full.requires_approving_reviews else "no_pull_request"
        if self.ref_update_rule is None:
            return "off"
        # This view shows 0 for "no pull request", "no approvals" and "you are exempt" alike.
        return self.ref_update_rule.required_approving_review_count or "unreadable"


class _Source(Struct):
    kind: str = field(name="__typename")


class _Ruleset(_RulesetId):
    name: Text
    enforcement: Text
    updated_at: Time
    source: _Source


class _Repository(Node):
    is_empty: bool
    is_private: bool
    default_branch_ref: _Branch | None
    rulesets: Connection[_Ruleset] | None


async def sweep(reading: Reading) -> None:
    ids = list(reading.lease.subjects)
    stored = await reading.store.scan(repositories.protections, ids)
    known_rulesets = await reading.store.scan(repositories.ruleset_ids, ids)
    answers: dict[int, tuple[_Repository, list[GraphQLError]]] = {}
    async for repository, node, errors in read_nodes(
        reading.client,
        QUERY,
        _Repository,
        reading.lease.repositories,
        REPOSITORIES_IN_A_QUERY,
        administration=reading.is_granted("administration"),
    ):
        if isinstance(node, Transient):
            await reading.unreadable(repository.id, node)
        else:
            answers[repository.id] = node, errors

    async def conclude(repository: Repository) -> list[Fact]:
        node, errors = answers[repository.id]
        branch = node.default_branch_ref.name if node.default_branch_ref else None
        evidence = _evidence(node, errors)
        if evidence and protection(evidence).pull_request == "not_required":
            is_routine = reading.lease.priority >= Priority.SWEEP
            evidence = _confirmed_absence(stored.get(repository.id), node) if is_routine else None
        if evidence is None:
            evidence = await rest.evidence(reading, repository, branch, _approvals(node))
        rulesets = _rulesets(node, errors)
        if rulesets is None:
            rulesets = await rest.rulesets(reading, repository)
        seen = {each.id: each.fact(repository.installation_id, repository.id) for each in rulesets}
        gone = [
            RulesetUnlisted(absent, repository.id)
            for absent in known_rulesets[repository.id] - seen.keys()
            if not await rest.ruleset(reading, repository, absent)
        ]
        required_by = {
            each: (seen[each].updated_at or 0) if each in seen else 0 for each in evidence.rules
        }
        verdict = ProtectionRead(repository.id, branch, protection(evidence), required_by)
        return [*seen.values(), *gone, DefaultBranchRead(repository.id, branch), verdict]

    await reading.for_each([r for r in reading.lease.repositories if r.id in answers], conclude)


def _confirmed_absence(stored: Protection | None, node: _Repository) -> Evidence | None:
    """GraphQL does not document what it hides, so a claim of absence stands on a REST read."""
    if stored is None or stored.pull_request != "not_required":
        return None
    if stored.reason == "no_rule":
        return Evidence()
    # Only REST tells that the plan lacks rules, so an upgrade is looked for once a day.
    is_from_today = (stored.checked_at or 0) // DAY == time.time() // DAY
    return Evidence(plan_lacks_rules=True) if is_from_today and node.is_private else None


def _approvals(node: _Repository) -> int | None:
    """What classic protection asks for, where GraphQL shows that it requires a pull request."""
    classic = node.default_branch_ref.classic() if node.default_branch_ref else None
    return classic if isinstance(classic, int) else None


def _evidence(node: _Repository, errors: list[GraphQLError]) -> Evidence | None:
    """None where GraphQL left something out."""
    if node.is_empty:
        return Evidence(is_empty=True)
    branch = node.default_branch_ref
    if any(is_about_plan(error.message) for error in errors):
        return Evidence(plan_lacks_rules=True)
    if branch is None or _spoil(errors, "defaultBranchRef"):
        return None
    rules = _complete(branch.rules)
    if rules is None:
        return None
    approvals: dict[int, int] = {}
    for rule in rules:
        if rule.type == "PULL_REQUEST":
            if rule.repository_ruleset is None or rule.parameters is None:
                return None
            count = rule.parameters.required_approving_review_count or 0
            approvals[rule.repository_ruleset.database_id] = count
    return Evidence(approvals, branch.classic())


def _rulesets(node: _Repository, errors: list[GraphQLError]) -> list[Ruleset] | None:
    if any(is_about_plan(error.message) for error in errors):
        return []
    listed = None if _spoil(errors, "rulesets") else _complete(node.rulesets)
    if listed is None:
        return None
    return [
        Ruleset(each.database_id, each.name, each.enforcement, each.source.kind, each.updated_at)
        for each in listed
    ]


def _spoil(errors: list[GraphQLError], field_name: str) -> bool:
    return any(not error.path or field_name in error.path for error in errors)


def _complete(connection: Connection[N] | None) -> list[N] | None:
    if connection is None or connection.page_info.has_next_page or None in connection.nodes:
        return None
    return [node for node in connection.nodes if node is not None]
