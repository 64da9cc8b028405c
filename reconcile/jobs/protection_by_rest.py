"""The documented REST calls: they confirm absence, and stand in where GraphQL refuses a field."""

from msgspec import Struct

from ingest import shapes
from ingest.events.protection import Ruleset
from ingest.shapes import Id
from reconcile.reading import Reading, path_of, unless_refused
from reconcile.verdicts import Classic, Evidence
from store.tables import Repository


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
    reading: Reading, repository: Repository, branch: str | None, classic_approvals: int | None
) -> Evidence:
    """`classic_approvals` come from GraphQL, which shows them without Administration."""
    path = path_of(repository.name)
    if branch is None:
        current = await reading.client.get("/repos/{owner}/{repo}", shapes.Repository, **path)
        branch = current.default_branch
    path["branch"] = branch or ""
    rules = await unless_refused(
        reading.client.all("/repos/{owner}/{repo}/rules/branches/{branch}", _Rule, **path), "plan"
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
    return Evidence(approvals, "off" if approvals else await _classic(reading, path))


async def rulesets(reading: Reading, repository: Repository) -> list[Ruleset]:
    call = reading.client.all("/repos/{owner}/{repo}/rulesets", Ruleset, **path_of(repository.name))
    return await unless_refused(call, "plan") or []


async def ruleset(reading: Reading, repository: Repository, id: int) -> RulesetAccess | None:
    path = "/repos/{owner}/{repo}/rulesets/{id}"
    call = reading.client.get(path, RulesetAccess, id=id, **path_of(repository.name))
    return await unless_refused(call, "not_found", "plan")


async def _classic(reading: Reading, path: dict[str, str]) -> Classic:
    url = "/repos/{owner}/{repo}/branches/{branch}"
    if not (await reading.client.get(url, _Branch, **path)).protection.enabled:
        return "off"
    if not reading.is_granted("administration"):
        return "unreadable"
    call = reading.client.get(f"{url}/protection", _ClassicProtection, **path)
    details = await unless_refused(call, "forbidden")
    if details is None:
        return "unreadable"
    reviews = details.required_pull_request_reviews
    return reviews.required_approving_review_count if reviews else "no_pull_request"
