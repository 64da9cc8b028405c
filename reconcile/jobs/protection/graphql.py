"""One query for many default branches, and what can be told from its answer."""

from msgspec import Struct, field

from ingest.events.protection import Ruleset
from reconcile.github.failures import GraphQLError, is_about_plan
from reconcile.github.nodes import Connection, N, Node
from reconcile.jobs.protection.verdicts import Classic, Evidence
from store.scalars import Id, Text, Time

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


class RepositoryNode(Node):
    is_empty: bool
    is_private: bool
    default_branch_ref: _Branch | None
    rulesets: Connection[_Ruleset] | None


def classic_approvals(node: RepositoryNode) -> int | None:
    """What classic protection asks for, where GraphQL shows that it requires a pull request."""
    classic = node.default_branch_ref.classic() if node.default_branch_ref else None
    return classic if isinstance(classic, int) else None


def evidence(node: RepositoryNode, errors: list[GraphQLError]) -> Evidence | None:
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


def rulesets(node: RepositoryNode, errors: list[GraphQLError]) -> list[Ruleset] | None:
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
