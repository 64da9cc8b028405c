"""Trying, on the real App, what hookstate leans on and GitHub does not promise. It only reads."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from hookstate.doctor.probe import DeliveryOutcome, or_failure
from hookstate.doctor.queries import Query, every_query
from reconcile.conflicts.mergeability import PullNode
from reconcile.conflicts.nudge import ROUTE as PULL_ROUTE
from reconcile.conflicts.second_opinion import Opinion, compare_with_github
from reconcile.context import path_of, unless_refused
from reconcile.github.client import Client, GitHub
from reconcile.github.failures import (
    GitHubError,
    Refused,
    first_message,
    is_about_permission,
    is_about_plan,
)
from reconcile.github.nodes import read_batch
from reconcile.jobs.protection.compare import Comparison, comparisons
from reconcile.jobs.pulls import CHECK
from store.queries.samples import Sample
from store.scalars import Time
from store.vocabulary import Priority

PAYLOADS_READ = 3


class _Request(Struct):
    payload: dict[str, Any] | None


class _Delivery(Struct):
    request: _Request


class _Created(Struct):
    created_at: Time


class _RestPull(_Created):
    updated_at: Time


class _HeardPull(Struct):
    node_id: str
    updated_at: Time


class Dates(NamedTuple):
    """One pull request's dates. GraphQL's are from before and after the read through REST."""

    name: str
    created_at: datetime
    by_rest: datetime
    by_graphql: tuple[datetime, datetime]
    by_webhook: datetime | None


class Trial(NamedTuple):
    installed_at: datetime | GitHubError
    queries: list[tuple[Query, GitHubError | None]]
    protection: list[Comparison] | GitHubError
    dates: list[Dates] | GitHubError
    # By the pull request's name.
    merges: dict[str, Opinion] | GitHubError


class LoggedDelivery(NamedTuple):
    has_failed: bool
    payload: dict[str, Any] | None


type Logged = list[LoggedDelivery]


async def logged_payloads(github: GitHub, attempts: Sequence[DeliveryOutcome]) -> Logged:
    """Of the latest deliveries that failed, since those are the ones that hookstate needs."""
    failed = [each for each in attempts if each.has_failed] or attempts
    latest_pull = [each for each in attempts if each.event == "pull_request"][:1]
    found = []
    for attempt in {each.id: each for each in (*failed[:PAYLOADS_READ], *latest_pull)}.values():
        call = github.app.get("/app/hook/deliveries/{id}", _Delivery, id=attempt.id)
        logged = await unless_refused(call, "not_found")
        found.append(LoggedDelivery(attempt.has_failed, logged.request.payload if logged else None))
    return found


async def try_sample(
    github: GitHub, sample: Sample, logged: Logged, watched: tuple[str, ...]
) -> Trial:
    installation, busiest = sample.installation, sample.busiest
    client = github.installation(installation.id, installation.token_epoch, Priority.VERIFY)

    async def installed_at() -> datetime:
        path = "/app/installations/{id}"
        return (await github.app.get(path, _Created, id=installation.id)).created_at

    async def merges() -> dict[str, Opinion]:
        where = busiest.id, busiest.node_id, busiest.name
        found = await compare_with_github(client, *where, len(sample.pulls)) if sample.pulls else []
        return {f"{busiest.name}#{each.number}": each for each in found}

    answers = await asyncio.gather(
        or_failure(installed_at()),
        _try_queries(client, every_query(sample, watched)),
        or_failure(comparisons(client, installation, sample.repositories)),
        or_failure(_dates(client, sample, logged)),
        or_failure(merges()),
    )
    return Trial(*answers)


async def _try_queries(
    client: Client, queries: Sequence[Query]
) -> list[tuple[Query, GitHubError | None]]:
    async def ask(query: Query) -> None:
        _, errors = await client.graphql(query.text, object, **query.variables)
        for error in errors:
            # What a permission or the plan withholds is in the repository's own check.
            is_expected = is_about_permission(error.message) or is_about_plan(error.message)
            if error.type == "FORBIDDEN" and not is_expected:
                raise Refused(f"GitHub answered: {first_message([error])}", "other")

    failures = await asyncio.gather(*(or_failure(ask(query)) for query in queries))
    return list(zip(queries, failures, strict=True))


async def _dates(client: Client, sample: Sample, logged: Logged) -> list[Dates]:
    if not sample.pulls:
        return []
    name, heard = sample.busiest.name, _heard_dates(logged)

    async def by_rest(number: int) -> _RestPull | None:
        call = client.get_uncached(PULL_ROUTE, _RestPull, pull_number=number, **path_of(name))
        return await unless_refused(call, "not_found")

    before = await read_batch(client, CHECK, PullNode, sample.pulls)
    rest = await asyncio.gather(*(by_rest(pull.number) for pull in sample.pulls))
    after = await read_batch(client, CHECK, PullNode, sample.pulls)
    return [
        Dates(
            f"{name}#{first.number}",
            pull.created_at,
            pull.updated_at,
            (first.updated_at, second.updated_at),
            heard.get(first.id),
        )
        for (first, _), pull, (second, _) in zip(before, rest, after, strict=True)
        if pull and isinstance(first, PullNode) and isinstance(second, PullNode)
    ]


def _heard_dates(logged: Logged) -> dict[str, datetime]:
    heard: dict[str, datetime] = {}
    for payload in filter(None, (each.payload for each in logged)):
        try:
            pull = msgspec.convert(payload.get("pull_request"), _HeardPull)
        except msgspec.ValidationError:
            continue
        heard[pull.node_id] = max(pull.updated_at, heard.get(pull.node_id, pull.updated_at))
    return heard
