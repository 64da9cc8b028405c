"""One query for many default branches, and what can be told from its answer."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from ingest.events.protection import Ruleset
from reconcile.github import watched_files
from reconcile.github.client import Client
from reconcile.github.failures import GraphQLError, Transient, UnknownField, is_about_plan
from reconcile.github.nodes import Connection, Node, read_nodes
from reconcile.jobs.protection.verdicts import OFF, BranchEvidence, Classic
from store.facts.protection import RulesetDetails
from store.scalars import Id, Text, Time
from store.tables.installations import Installation, Repository

# Up to four connections for each make 148, and GitHub rounds that to one point.
REPOSITORIES_IN_A_QUERY = 37

# `environments` cannot be null, so a refusal of it would blank its parent. The second
# `defaultBranchRef` is there to be that parent, in place of the whole repository.
QUERY = """
query Protection($ids: [ID!]!, $administration: Boolean!, $actions: Boolean!) {
  nodes(ids: $ids) {
    ... on Repository {
      nameWithOwner isArchived isPrivate ...WatchedFiles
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
          bypassPullRequestAllowances(first: 100) {
            pageInfo { hasNextPage }
            nodes { actor { ... on App { databaseId } } }
          }
        }
      }
      rulesets(first: 100, includeParents: true) {
        pageInfo { hasNextPage }
        nodes { databaseId name enforcement updatedAt source { __typename } }
      }
      deployments: defaultBranchRef @include(if: $actions) {
        repository { environments(first: 1) { totalCount } }
      }
    }
  }
}"""
# For an Enterprise Server that lacks a field of the above. REST tells the rest.
BASIC_QUERY = """
query ProtectionBasics($ids: [ID!]!) {
  nodes(ids: $ids) {
    ... on Repository {
      nameWithOwner isArchived isPrivate ...WatchedFiles
      defaultBranchRef { name refUpdateRule { requiredApprovingReviewCount } }
    }
  }
}"""


class _Identified(Node):
    database_id: Id | None = None


class _Reviews(Node):
    required_approving_review_count: int | None = None


class _Allowance(Node):
    actor: _Identified | None


class _ClassicRule(_Reviews, kw_only=True):
    requires_approving_reviews: bool
    bypass_pull_request_allowances: Connection[_Allowance]


class _Rule(Node):
    type: str
    parameters: _Reviews | None
    repository_ruleset: _Identified | None


class _Branch(Node):
    name: Text
    ref_update_rule: _Reviews | None
    rules: Connection[_Rule] | None = None
    branch_protection_rule: _ClassicRule | None = None


class _Source(Struct):
    kind: str = field(name="__typename")


class _Ruleset(_Identified, kw_only=True):
    name: Text
    enforcement: Text
    updated_at: Time
    source: _Source


class _Count(Node):
    total_count: int


class _Environments(Node):
    environments: _Count


class _Deployments(Node):
    repository: _Environments


class RepositoryNode(watched_files.WatchedNode, kw_only=True):
    name_with_owner: Text
    is_archived: bool
    is_private: bool
    default_branch_ref: _Branch | None
    rulesets: Connection[_Ruleset] | None = None
    deployments: _Deployments | None = None


class Shown(NamedTuple):
    """What GraphQL shows of one repository. None is a part that it left out."""

    name: str
    is_archived: bool
    is_empty: bool
    is_private: bool
    plan_lacks_rules: bool
    branch: str | None
    rules: dict[int, int] | None
    classic: Classic | None
    rulesets: list[RulesetDetails] | None
    environment_count: int | None
    watched: watched_files.Answer

    @property
    def evidence(self) -> BranchEvidence | None:
        if self.is_empty or self.plan_lacks_rules:
            return BranchEvidence(is_empty=self.is_empty, plan_lacks_rules=self.plan_lacks_rules)
        if self.rules is None or self.classic is None:
            return None
        return BranchEvidence(self.rules, self.classic)


def variables(installation: Installation) -> dict[str, bool]:
    granted = installation.permissions or {}
    return {name: name in granted for name in ("administration", "actions")}


async def read(
    client: Client,
    installation: Installation,
    repositories: Sequence[Repository],
    watched: tuple[str, ...] = (),
) -> list[tuple[Repository, Shown | Transient]]:
    async def ask(query: str, **given: bool) -> list[tuple[Repository, Shown | Transient]]:
        query += watched_files.fragment(watched)
        return [
            (each, node if isinstance(node, Transient) else _shown(node, errors, installation))
            async for each, node, errors in read_nodes(
                client, query, RepositoryNode, repositories, REPOSITORIES_IN_A_QUERY, **given
            )
        ]

    try:
        return await ask(QUERY, **variables(installation))
    except UnknownField:
        return await ask(BASIC_QUERY)


def _shown(node: RepositoryNode, errors: list[GraphQLError], installation: Installation) -> Shown:
    def has_error(field_name: str) -> bool:
        return any(not error.path or field_name in error.path for error in errors)

    branch, deployments = node.default_branch_ref, node.deployments
    plan_lacks_rules = any(is_about_plan(error.message) for error in errors)
    rulesets = None if has_error("rulesets") else _rulesets(node)
    classic = _classic(branch, installation) if branch else None
    return Shown(
        name=node.name_with_owner,
        is_archived=node.is_archived,
        is_empty=node.is_empty,
        is_private=node.is_private,
        plan_lacks_rules=plan_lacks_rules,
        branch=branch.name if branch else None,
        rules=_rules(branch) if branch and not has_error("rules") else None,
        classic=None if has_error("refUpdateRule") else classic,
        rulesets=[] if plan_lacks_rules else rulesets,
        environment_count=deployments.repository.environments.total_count if deployments else None,
        watched=watched_files.Answer(node, errors),
    )


def _rules(branch: _Branch) -> dict[int, int] | None:
    rules = _complete(branch.rules)
    if rules is None:
        return None
    approvals: dict[int, int] = {}
    for rule in rules:
        if rule.type == "PULL_REQUEST":
            ruleset_id = rule.repository_ruleset.database_id if rule.repository_ruleset else None
            if ruleset_id is None or rule.parameters is None:
                return None
            approvals[ruleset_id] = rule.parameters.required_approving_review_count or 0
    return approvals


def _classic(branch: _Branch, installation: Installation) -> Classic | None:
    full, enforced_on_app = branch.branch_protection_rule, branch.ref_update_rule
    if full and not full.requires_approving_reviews:
        return Classic("no_pull_request")
    if full and (allowances := _complete(full.bypass_pull_request_allowances)) is not None:
        is_listed = any(a.actor and a.actor.database_id == installation.app_id for a in allowances)
        # An actor that GitHub hides could be this App.
        if installation.app_id and (is_listed or all(each.actor for each in allowances)):
            return Classic(full.required_approving_review_count or 0, exempts_app=is_listed)
    if not (full or enforced_on_app):
        return OFF
    if enforced_on_app is None or variables(installation)["administration"]:
        # REST can list who is exempt.
        return None
    # This view shows 0 for "no pull request", "no approvals" and "you are exempt" alike.
    approvals = enforced_on_app.required_approving_review_count
    return Classic(approvals, exempts_app=False) if approvals else Classic("unreadable")


def _rulesets(node: RepositoryNode) -> list[RulesetDetails] | None:
    listed = _complete(node.rulesets)
    if listed is None or not all(each.database_id for each in listed):
        return None
    return [
        Ruleset(r.database_id or 0, r.name, r.enforcement, r.source.kind, r.updated_at).details()
        for r in listed
    ]


def _complete[N](connection: Connection[N] | None) -> list[N] | None:
    if connection is None or connection.nodes is None or connection.page_info.has_next_page:
        return None
    nodes = [node for node in connection.nodes if node is not None]
    return nodes if len(nodes) == len(connection.nodes) else None
