"""Whether a default branch requires a pull request: GraphQL's word, or else REST's."""

import asyncio
from functools import partial

from msgspec import structs

from reconcile.jobs.protection.batch import Batch
from reconcile.jobs.protection.graphql import Shown
from reconcile.jobs.protection.rest import Rest
from reconcile.jobs.protection.verdicts import OFF, BranchEvidence, protection
from store.tables.protection import Protection


def shows_no_requirement(shown: Shown) -> bool:
    evidence = shown.evidence
    return evidence is not None and protection(evidence).pull_request == "not_required"


class BranchReader:
    def __init__(self, batch: Batch, repositories: list[Shown]) -> None:
        self._batch = batch
        # A plan is the account's, so one private repository answers for the others.
        self._plan_has_rules = any(
            each.is_private and (each.rules or each.classic not in (None, OFF))
            for each in repositories
        )
        self._asking_about_plan = asyncio.Lock()

    async def read(self, shown: Shown, stored: Protection) -> BranchEvidence:
        batch, evidence = self._batch, shown.evidence
        if evidence is None:
            return await batch.rest(shown.name).evidence(shown.branch or "", shown.classic)
        if not shows_no_requirement(shown):
            return evidence

        # GraphQL hides some rules, such as those that the App is exempt from, so REST must agree.
        confirm = partial(self._confirm, shown)
        plan_lacks_rules = stored.reason == "plan_unavailable"
        is_confirmed = stored.pull_request == "not_required" and not batch.is_requested
        if not is_confirmed or (plan_lacks_rules and not shown.is_private):
            return await confirm(batch.rest(shown.name))
        again = await batch.recheck(shown.name, stored.confirmed_at, batch.recheck_seconds, confirm)
        return again or structs.replace(
            evidence, plan_lacks_rules=plan_lacks_rules, confirmed_at=stored.confirmed_at
        )

    async def _confirm(self, shown: Shown, rest: Rest) -> BranchEvidence:
        name, evidence = shown.branch or "", BranchEvidence()
        if shown.is_private and await self._plan_lacks_rules(rest, name):
            evidence = BranchEvidence(plan_lacks_rules=True)
        elif (branch := await rest.branch(name)).protected or branch.has_classic:
            evidence = await rest.evidence(name, shown.classic, branch)
        return structs.replace(evidence, confirmed_at=self._batch.context.clock())

    async def _plan_lacks_rules(self, rest: Rest, branch: str) -> bool:
        async with self._asking_about_plan:
            self._plan_has_rules = self._plan_has_rules or await rest.rules(branch) is not None
            return not self._plan_has_rules
