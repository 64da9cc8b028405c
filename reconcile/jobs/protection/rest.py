"""The documented REST calls: they confirm absence, and stand in where GraphQL refuses a field."""

from msgspec import Struct

from ingest import shapes
from ingest.events.protection import Ruleset
from reconcile.context import JobContext, path_of, unless_refused
from reconcile.jobs.protection.verdicts import Classic, Evidence
from store.scalars import Id
from store.tables.installations import Repository


class _Reviews(Struct):
    required_approving_review_count: int = 0


class _Rule(Struct):
    type: str
    ruleset_id: Id
    parameters: _Reviews | None = None


class _Switch(Struct):
    enabled: bool = False


class _Branch(Struct):
    # Not `protected`, which any ruleset sets, even one about names.
    protection: _Switch


class _ClassicProtection(Struct):
    required_pull_request_reviews: _Reviews | None = None


class RulesetAccess(Struct):
    current_user_can_bypass: str | None = None


async def evidence(
    context: JobContext, repository: Repository, branch: str | None, classic_approvals: int | None
) -> Evidence:
    """`classic_approvals` come from GraphQL, which shows them without Administration."""
    path = path_of(repository.name)
    if branch is None:
        current = await context.client.get("/repos/{owner}/{repo}", shapes.Repository, **path)
        branch = current.default_branch
    path["branch"] = branch or ""
    rules = await unless_refused(
        context.client.all("/repos/{owner}/{repo}/rules/branches/{branch}", _Rule, **path), "plan"
    )
    if rules is None:
        return Evidence(plan_lacks_rules=True)
    approvals = {
        rule.ruleset_id: (rule.parameters or _Reviews()).required_approving_review_count
        for rule in rules
        if rule.type == "pull_request"
    }
    if classic_approvals is not None:
        return Evidence(approvals, classic_approvals)
    return Evidence(approvals, "off" if approvals else await _classic(context, path))


async def rulesets(context: JobContext, repository: Repository) -> list[Ruleset]:
    call = context.client.all("/repos/{owner}/{repo}/rulesets", Ruleset, **path_of(repository.name))
    return await unless_refused(call, "plan") or []


async def ruleset(context: JobContext, repository: Repository, id: int) -> RulesetAccess | None:
    path = "/repos/{owner}/{repo}/rulesets/{id}"
    call = context.client.get(path, RulesetAccess, id=id, **path_of(repository.name))
    return await unless_refused(call, "not_found", "plan")


async def _classic(context: JobContext, path: dict[str, str]) -> Classic:
    url = "/repos/{owner}/{repo}/branches/{branch}"
    if not (await context.client.get(url, _Branch, **path)).protection.enabled:
        return "off"
    if not context.is_granted("administration"):
        return "unreadable"
    call = context.client.get(f"{url}/protection", _ClassicProtection, **path)
    details = await unless_refused(call, "forbidden")
    if details is None:
        return "unreadable"
    reviews = details.required_pull_request_reviews
    return reviews.required_approving_review_count if reviews else "no_pull_request"
