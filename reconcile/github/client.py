"""REST and GraphQL through gidgethub, with the timeouts, retries and budget it leaves to us."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, partial
from types import GenericAlias
from typing import Any, TypeVar

import aiohttp
import msgspec
from cachetools import TTLCache
from gidgethub import GraphQLException, QueryError
from gidgethub.aiohttp import GitHubAPI
from prometheus_client import Counter
from yarl import URL

from reconcile.github.credentials import AppIdentity, Identity, InstallationIdentity
from reconcile.github.failures import (
    GitHubError,
    GraphQLError,
    Refused,
    TokenRejected,
    TooHeavy,
    Transient,
    UnexpectedShape,
    classify,
    first_message,
)
from store.backoff import backoff
from store.queue.work import APP
from store.scalars import Time
from store.vocabulary import Clock, Priority

T = TypeVar("T")
Response = tuple[int, Mapping[str, str], bytes]

API_VERSION = "2022-11-28"
ATTEMPTS = 3
# GitHub ends a query itself after 10 s.
TIMEOUT_SECONDS = 15
IDLE_INSTALLATION_SECONDS = 3600

_REQUESTS = Counter("hookstate_github_requests", "Calls to GitHub.", ["resource", "outcome"])


class _Token(msgspec.Struct):
    token: str
    expires_at: Time


class GitHub:
    """The App's way to GitHub. Hands out clients that call as the App or as an installation."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        api_url: str,
        app_id: str,
        private_key: str,
        clock: Clock,
    ) -> None:
        self.session, self.clock = session, clock
        self.api_url = api_url
        self.is_enterprise_server = api_url.endswith("/api/v3")
        self.graphql_url = f"{api_url.removesuffix('/v3')}/graphql"
        self.app = Client(self, AppIdentity(app_id, private_key, clock), Priority.VERIFY)
        self.anonymous = Client(self, Identity(APP, clock), Priority.VERIFY)
        self._installations: TTLCache[int, InstallationIdentity] = TTLCache(
            2**20, IDLE_INSTALLATION_SECONDS
        )

    def installation(
        self, installation_id: int, token_epoch: int | None, priority: int
    ) -> "Client":
        identity = self._installations.get(installation_id) or InstallationIdentity(
            installation_id, partial(self._mint, installation_id), self.clock
        )
        self._installations[installation_id] = identity
        if token_epoch is not None:
            identity.require_epoch(token_epoch)
        return Client(self, identity, priority)

    async def _mint(self, installation_id: int) -> tuple[str, float]:
        try:
            minted = await self.app.post(
                f"/app/installations/{installation_id}/access_tokens", _Token
            )
        except Refused as refusal:
            if refusal.reason == "not_found":
                raise Refused("the App is no longer installed there", "uninstalled") from None
            raise
        return minted.token, minted.expires_at.timestamp()


@asynccontextmanager
async def connect(
    api_url: str,
    app_id: str,
    private_key: str,
    timeout: float = TIMEOUT_SECONDS,
    clock: Clock = time.time,
) -> AsyncIterator[GitHub]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=timeout),
        headers={"X-GitHub-Api-Version": API_VERSION},
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield GitHub(session, api_url, app_id, private_key, clock)


class Client:
    """Paths are URI templates: pass users' text as variables, which are percent-encoded."""

    def __init__(self, github: GitHub, identity: Identity, priority: int) -> None:
        self.github, self.identity, self.priority = github, identity, priority
        self.queries_answered = 0

    async def discard_token(self) -> None:
        self.identity.discard(await self.identity.authorization())

    async def get(self, path: str, shape: type[T], **variables: Any) -> T:
        return msgspec.convert(await self._cached(path, shape).getitem(path, variables), shape)

    async def get_uncached(self, path: str, shape: type[T], **variables: Any) -> T:
        """For answers that must not be kept, such as users' source code."""
        return msgspec.convert(await _Call(self, shape).getitem(path, variables), shape)

    async def post(self, path: str, shape: type[T]) -> T:
        return msgspec.convert(await _Call(self, shape).post(path, data=b""), shape)

    async def each(
        self, path: str, shape: type[T], under: str | None = None, **variables: Any
    ) -> AsyncGenerator[T]:
        """Every item of a paged listing. `under` names the field of a page that holds them."""
        items: Any = GenericAlias(list, shape)
        page = _page_of(under, items) if under else items
        listing = self._cached(path, page).getiter(
            f"{path}{'&' if '?' in path else '?'}per_page=100", variables, iterable_key=under
        )
        async for item in listing:
            yield msgspec.convert(item, shape)

    async def all(
        self, path: str, shape: type[T], under: str | None = None, **variables: Any
    ) -> list[T]:
        return [item async for item in self.each(path, shape, under, **variables)]

    async def graphql(
        self, query: str, shape: type[T], **variables: Any
    ) -> tuple[T, list[GraphQLError]]:
        """The data, which may be partial, and the errors that say where."""
        try:
            data, errors = await self._data_and_errors(query, variables)
        except (GraphQLException, ValueError, LookupError, TypeError):
            raise Transient("GitHub's GraphQL answer was not the JSON expected") from None
        if data is None:
            raise Transient(f"GitHub's GraphQL gave no data: {first_message(errors)}")
        self.queries_answered += 1
        return shaped(data, shape), errors

    def _cached(self, path: str, shape: Any) -> "_Call":
        return _Call(self, shape, self.identity.etags_for(path))

    async def _data_and_errors(
        self, query: str, variables: dict[str, Any]
    ) -> tuple[Any, list[GraphQLError]]:
        try:
            # Without `endpoint`, gidgethub would send the token to api.github.com.
            data = await _Call(self).graphql(query, endpoint=self.github.graphql_url, **variables)
        except QueryError as error:
            answer = error.response
            return answer.get("data"), msgspec.convert(answer["errors"], list[GraphQLError])
        return data, []


def shaped(data: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise UnexpectedShape(f"GitHub's answer has an unexpected shape: {error}") from None


@cache
def _page_of(field: str, items: Any) -> type[msgspec.Struct]:
    return msgspec.defstruct("Page", [(field, items)])


class _Call(GitHubAPI):
    """gidgethub's REST and GraphQL methods both end in `_request`, so policy goes there."""

    def __init__(self, client: Client, rest_shape: Any = None, etags: Any = None) -> None:
        github = client.github
        super().__init__(github.session, "hookstate", base_url=github.api_url, cache=etags)
        self._identity, self._priority, self._shape = client.identity, client.priority, rest_shape
        self._resource = "graphql" if rest_shape is None else "core"

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        if URL(url).origin() != URL(self.base_url).origin():
            raise Refused("GitHub's next page is on another host than its API", "other")
        attempt = 0
        while True:
            attempt += 1
            authorization = await self._identity.authorization()
            signed = {**headers, "authorization": authorization} if authorization else headers
            try:
                response = await self._attempt(method, url, signed, body)
            except GitHubError as failure:
                _REQUESTS.labels(self._resource, type(failure).__name__.lower()).inc()
                if isinstance(failure, TokenRejected):
                    self._identity.discard(authorization)
                if type(failure) not in (Transient, TokenRejected) or attempt == ATTEMPTS:
                    raise
                await asyncio.sleep(backoff(attempt, longest=2) / 5)
            else:
                _REQUESTS.labels(self._resource, "ok").inc()
                return response

    async def _attempt(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        budget, graphql = self._identity.budget, self._resource == "graphql"
        try:
            with budget.spending(self._resource, self._priority):
                status, answer_headers, answer = await super()._request(method, url, headers, body)
        except TimeoutError:
            raise (TooHeavy if graphql else Transient)("GitHub did not answer in time") from None
        except aiohttp.ClientError as error:
            # Some of aiohttp's errors carry the request's headers, so only the kind is told.
            raise Transient(f"GitHub could not be reached: {type(error).__name__}") from None
        budget.note_answer(self._resource, answer_headers)
        failure = classify(
            status,
            answer_headers,
            answer,
            graphql=graphql,
            as_app=isinstance(self._identity, AppIdentity),
            now=self._identity.clock(),
            strikes=budget.strikes,
        )
        budget.note_failure(self._resource, failure)
        if failure:
            raise failure
        if graphql or status == 304:
            return status, answer_headers, answer
        # It is JSON once trimmed, whatever a proxy has labelled it.
        lowercase = {name.lower(): value for name, value in answer_headers.items()}
        return status, lowercase | {"content-type": "application/json"}, self._trim(answer)

    def _trim(self, answer: bytes) -> bytes:
        """gidgethub caches whole bodies; a page of repositories is 600 KB, of which we use 15."""
        try:
            return msgspec.json.encode(msgspec.json.decode(answer, type=self._shape))
        except (ValueError, RecursionError) as error:
            kind = UnexpectedShape if answer.rstrip().endswith((b"}", b"]")) else Transient
            raise kind(f"GitHub's answer is not the JSON expected: {error}") from None
