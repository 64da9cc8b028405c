"""Holding GraphQL's account of default branches against REST's. Nothing is stored."""

from collections.abc import Sequence
from typing import NamedTuple

from reconcile.context import unless_refused
from reconcile.github.client import Client
from reconcile.jobs.protection import graphql, verdicts
from reconcile.jobs.protection.graphql import Shown
from reconcile.jobs.protection.rest import Rest
from store.facts.protection import Verdict
from store.tables.installations import Installation, Repository


class Comparison(NamedTuple):
    repository: str
    what: str
    graphql: str
    rest: str


async def comparisons(
    client: Client, installation: Installation, repositories: Sequence[Repository]
) -> list[Comparison]:
    """Only in what sweeps take on GraphQL's word. That a rule is absent, they confirm anyway."""
    found = []
    for _, shown in await graphql.read(client, installation, repositories):
        if not isinstance(shown, Shown):
            raise shown
        rest, evidence = Rest(client, installation, shown.name), shown.evidence
        if shown.branch and evidence and verdicts.protection(evidence).pull_request == "required":
            by_rest = await rest.evidence(shown.branch, None)
            if by_rest.classic.requires == "unreadable":
                # Without Administration, REST tells only that there is classic protection.
                by_rest = verdicts.BranchEvidence(by_rest.rules, evidence.classic)
            told = [_spoken(verdicts.protection(each)) for each in (evidence, by_rest)]
            found.append(Comparison(shown.name, "the pull request rule", *told))
        if shown.environment_count is not None:
            listed = await unless_refused(rest.environments(), "plan", "not_found") or []
            counts = str(shown.environment_count), str(len(listed))
            found.append(Comparison(shown.name, "the number of environments", *counts))
    return found


def _spoken(verdict: Verdict) -> str:
    if verdict.pull_request == "required":
        return f"required ({verdict.reason}, approvals: {verdict.required_approvals})"
    return verdict.pull_request.replace("_", " ")
