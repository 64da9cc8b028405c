"""The documented REST calls. They confirm absence, and tell what GraphQL does not."""

from contextlib import aclosing

from msgspec import Struct

from ingest import shapes
from ingest.events.protection import Ruleset
from reconcile.context import path_of, unless_refused
from reconcile.github.client import Client
from reconcile.jobs.protection.verdicts import OFF, BranchEvidence, Classic, admits_any_branch
from store.facts.protection import RulesetDetails
from store.scalars import Id, Text
from store.tables.installations import Installation

REPOSITORY = "/repos/{owner}/{repo}"
BRANCH = REPOSITORY + "/branches/{branch}"
ENVIRONMENTS = REPOSITORY + "/environments"


class _Allowances(Struct):
    apps: list[shapes.Ref | None] = []


class _Reviews(Struct):
    required_approving_review_count: int = 0
    bypass_pull_request_allowances: _Allowances | None = None


class _Rule(Struct):
    type: str
    # Without it the rule still counts, but whether the App may bypass it stays unknown.
    ruleset_id: Id = 0
    parameters: _Reviews | None = None


class _Switch(Struct):
    enabled: bool = False


class Branch(Struct):
    # Any ruleset sets this too, even one about names.
    protected: bool
    protection: _Switch | None = None

    @property
    def has_classic(self) -> bool:
        return self.protection is not None and self.protection.enabled


class _ClassicProtection(Struct):
    required_pull_request_reviews: _Reviews | None = None


class _BranchPolicy(Struct):
    custom_branch_policies: bool


class Environment(Struct):
    name: Text
    deployment_branch_policy: _BranchPolicy | None = None


class _Pattern(Struct):
    name: str = ""
    type: str = "branch"


class Rest:
    """One repository."""

    def __init__(self, client: Client, installation: Installation, name: str) -> None:
        self._client, self._installation, self._path = client, installation, path_of(name)

    async def default_branch(self) -> str | None:
        repository = await self._client.get(REPOSITORY, shapes.Repository, **self._path)
        return repository.default_branch

    async def branch(self, name: str) -> Branch:
        return await self._client.get(BRANCH, Branch, branch=name, **self._path)

    async def rules(self, branch: str) -> dict[int, int] | None:
        """The approvals that each ruleset asks for. None if the owner's plan has no rules."""
        url = REPOSITORY + "/rules/branches/{branch}"
        found = await unless_refused(
            self._client.all(url, _Rule, branch=branch, **self._path), "plan"
        )
        if found is None:
            return None
        return {
            rule.ruleset_id: (rule.parameters or _Reviews()).required_approving_review_count
            for rule in found
            if rule.type == "pull_request"
        }

    async def evidence(
        self, branch: str, shown: Classic | None, read: Branch | None = None
    ) -> BranchEvidence:
        """`shown` is from GraphQL, which tells more of classic protection without Administration.
        `read` is the branch, where the caller already has it."""
        rules = await self.rules(branch)
        if rules is None:
            return BranchEvidence(plan_lacks_rules=True)
        if shown is not None and (rules or shown != OFF):
            return BranchEvidence(rules, shown)
        if not (read or await self.branch(branch)).has_classic:
            return BranchEvidence(rules)
        # Where GraphQL shows the App no rule though there is one, the rule does not bind the App.
        hidden = Classic("unreadable", exempts_app=True if shown == OFF else None)
        return BranchEvidence(rules, await self._classic(branch) or hidden)

    async def rulesets(self) -> list[RulesetDetails]:
        call = self._client.all(REPOSITORY + "/rulesets", Ruleset, **self._path)
        return [each.details() for each in await unless_refused(call, "plan") or ()]

    async def ruleset(self, id: int) -> RulesetDetails | None:
        call = self._client.get(REPOSITORY + "/rulesets/{id}", Ruleset, id=id, **self._path)
        found = await unless_refused(call, "not_found", "plan")
        return found.details() if found else None

    async def environments(self) -> list[Environment]:
        return await self._client.all(ENVIRONMENTS, Environment, "environments", **self._path)

    async def open_environments(self, *, has_classic: bool) -> list[str]:
        """Those that any branch may deploy to. `has_classic` is about the default branch."""
        names, for_protected_branches = [], []
        for each in await self.environments():
            policy = each.deployment_branch_policy
            if policy and not policy.custom_branch_policies:
                for_protected_branches.append(each.name)
            elif policy is None or admits_any_branch(await self._branch_patterns(each.name)):
                names.append(each.name)
        # "Protected branches only" admits every branch while none has classic protection.
        if for_protected_branches and not (has_classic or await self._has_any_classic()):
            names += for_protected_branches
        return sorted(names)

    async def _classic(self, branch: str) -> Classic | None:
        if "administration" not in (self._installation.permissions or {}):
            return None
        url = BRANCH + "/protection"
        call = self._client.get(url, _ClassicProtection, branch=branch, **self._path)
        details = await unless_refused(call, "forbidden")
        if details is None:
            return None
        reviews = details.required_pull_request_reviews
        if reviews is None:
            return Classic("no_pull_request")
        apps = (reviews.bypass_pull_request_allowances or _Allowances()).apps
        is_listed = any(app and app.id == self._installation.app_id for app in apps)
        return Classic(reviews.required_approving_review_count, exempts_app=is_listed)

    async def _branch_patterns(self, environment: str) -> list[str]:
        url = ENVIRONMENTS + "/{name}/deployment-branch-policies"
        found = await self._client.all(
            url, _Pattern, "branch_policies", name=environment, **self._path
        )
        return [each.name for each in found if each.type == "branch"]

    async def _has_any_classic(self) -> bool:
        url = REPOSITORY + "/branches?protected=true"
        async with aclosing(self._client.each(url, Branch, **self._path)) as branches:
            async for branch in branches:
                if branch.has_classic:
                    return True
        return False
