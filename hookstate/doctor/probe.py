"""What GitHub says, right now, of the App itself. Every call is a GET."""

import asyncio
from collections.abc import Awaitable
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import aiohttp
from msgspec import Struct

from ingest.shapes import Ref
from reconcile.context import unless_refused
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError
from reconcile.jobs.installations import read_app
from store.database import Store
from store.scalars import Time
from store.tables.installations import App


class Webhook(Struct):
    # May carry a password or a token.
    url: str | None = None
    # GitHub gives asterisks, or nothing where there is no secret.
    secret: str | None = None
    insecure_ssl: str | float = "0"


class DeliveryOutcome(Ref):
    event: str
    delivered_at: Time
    # 0 where nothing answered.
    status_code: int = 0

    @property
    def has_failed(self) -> bool:
        return not 200 <= self.status_code < 300


class Probe(NamedTuple):
    app: App | GitHubError
    seconds_ahead: float | None
    webhook: Webhook | GitHubError
    # Newest first.
    attempts: list[DeliveryOutcome] | GitHubError


async def probe(store: Store, github: GitHub) -> Probe:
    answers = await asyncio.gather(
        or_failure(read_app(store, github)),
        _seconds_ahead(github),
        or_failure(_webhook(github)),
        or_failure(github.app.get("/app/hook/deliveries?per_page=100", list[DeliveryOutcome])),
    )
    return Probe(*answers)


async def or_failure[T](call: Awaitable[T]) -> T | GitHubError:
    try:
        return await call
    except GitHubError as failure:
        return failure


async def _seconds_ahead(github: GitHub) -> float | None:
    """Of GitHub's clock. A refusal is dated too, and that is when the clock matters most."""
    headers = {"Authorization": await github.app.identity.credential.authorization() or ""}
    try:
        url = f"{github.api_url}/app"
        async with github.session.get(url, headers=headers, allow_redirects=False) as answer:
            return github.clock() - parsedate_to_datetime(answer.headers["Date"]).timestamp()
    except aiohttp.ClientError, TimeoutError, KeyError, ValueError:
        return None


async def _webhook(github: GitHub) -> Webhook:
    found = await unless_refused(github.app.get("/app/hook/config", Webhook), "not_found")
    return found or Webhook()
