"""One call through gidgethub, with the budget, retries and redirects that it leaves to us."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import aiohttp
import msgspec
from gidgethub import sansio
from gidgethub.aiohttp import GitHubAPI
from prometheus_client import Counter

from reconcile.github import network
from reconcile.github.credentials import AppJwt
from reconcile.github.failures import (
    GitHubError,
    TokenRejected,
    TooHeavy,
    Transient,
    UnexpectedShape,
    Unreachable,
    classify,
)
from store.backoff import backoff
from store.vocabulary import Priority

if TYPE_CHECKING:
    from reconcile.github.client import Client

type Response = tuple[int, Mapping[str, str], bytes]

API_VERSION = "2022-11-28"
ATTEMPTS = 3
YOUNG_TOKEN_PAUSES = (0.25, 0.5, 1, 1.5, 2.5)
# A repository and its branch may both have been renamed.
MOST_REDIRECTS = 2
REDIRECTS = (301, 302, 303, 307, 308)

_REQUESTS = Counter("hookstate_github_requests", "Calls to GitHub.", ["resource", "outcome"])


class Call(GitHubAPI):
    """gidgethub's REST and GraphQL methods both end in `_request`, so policy goes there."""

    def __init__(
        self, client: Client, rest_shape: Any = None, etags: Any = None, nodes: int = 1
    ) -> None:
        self._github, self._client = client.github, client
        self._credential = client.identity.credential
        session, api_url = self._github.session, self._github.api_url
        super().__init__(session, "hookstate", base_url=api_url, cache=etags)
        self._shape, self._nodes = rest_shape, nodes
        self._resource = "graphql" if rest_shape is None else "core"

    async def get_raw(self, path: str, variables: Mapping[str, str]) -> bytes:
        """gidgethub's own methods would decode the answer as text."""
        url = sansio.format_url(path, variables, base_url=self.base_url)
        headers = sansio.create_headers(self.requester, accept="application/vnd.github.raw+json")
        _, _, answer = await self._request("GET", url, headers)
        return answer

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        pauses = (backoff(attempt, longest=2) / 5 for attempt in range(1, ATTEMPTS))
        young_token_pauses, credential = iter(YOUNG_TOKEN_PAUSES), self._credential
        while True:
            authorization = await credential.authorization()
            signed = {**headers, "authorization": authorization} if authorization else headers
            try:
                response = await self._attempt(method, url, signed, body)
            except GitHubError as failure:
                _REQUESTS.labels(self._resource, type(failure).__name__.lower()).inc()
                is_young = isinstance(failure, TokenRejected) and credential.is_young(authorization)
                if isinstance(failure, TokenRejected) and not is_young:
                    credential.discard(authorization)
                pause = next(young_token_pauses if is_young else pauses, None)
                if pause is None or not _may_pass_at_once(failure):
                    raise
                await asyncio.sleep(pause)
            else:
                _REQUESTS.labels(self._resource, "ok").inc()
                return response

    async def _attempt(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        for _ in range(1 + MOST_REDIRECTS):
            status, answer_headers, answer = await self._exchange(method, url, headers, body)
            if status not in REDIRECTS:
                break
            location = answer_headers.get("location", "")
            moved = network.moved_to(location, self.base_url) if method == "GET" else None
            if moved in (None, url):
                break
            url = moved
        if status in REDIRECTS:
            where = network.origin_of(location)
            raise Unreachable(f"GitHub's address redirects to {where}", "redirect")
        if self._shape in (None, bytes) or (status == 304 and "if-none-match" in headers):
            return status, answer_headers, answer
        # It is JSON once trimmed, whatever a proxy has labelled it.
        kept = {"content-type": "application/json"}
        if etag := answer_headers.get("etag"):
            kept["etag"] = etag
        if more := network.next_page(url, answer_headers.get("link", "")):
            kept["link"] = f'<{more}>; rel="next"'
        return 200, kept, self._trim(answer)

    async def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        """One request and its answer, within the budget."""
        client, budget = self._client, self._client.identity.budget
        # A job that gave up now would waste its earlier answers. A gateway cannot be kept waiting.
        is_patient = client.has_answers and client.priority != Priority.VERIFY
        async with budget.spending(self._resource, client.priority, self._nodes, is_patient):
            status, answer_headers, answer = await self._send(method, url, headers, body)
        refusal = classify(
            status,
            answer_headers,
            answer,
            graphql=self._resource == "graphql",
            as_app=isinstance(self._credential, AppJwt),
            now=self._github.clock(),
            strikes=budget.strikes,
        )
        await budget.note_outcome(self._resource, answer_headers, refusal)
        if not isinstance(refusal, Transient):
            self._credential.note_accepted(headers.get("authorization"))
        if refusal and status not in REDIRECTS:
            raise refusal
        client.has_answers = True
        return status, answer_headers, answer

    async def _send(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        identity, timed_out = self._client.identity, False
        identity.unanswered_since = identity.unanswered_since or self._github.clock()
        versioned = {**headers, "X-GitHub-Api-Version": API_VERSION}
        try:
            async with self._github.session.request(
                method, url, headers=versioned, data=body, allow_redirects=False
            ) as response:
                return response.status, response.headers, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            timed_out, failure = isinstance(error, TimeoutError), network.unreachable(error)
            is_heavy = timed_out and self._resource == "graphql"
            raise (TooHeavy(str(failure)) if is_heavy else failure) from None
        finally:
            if not timed_out:
                identity.unanswered_since = None

    def _trim(self, answer: bytes) -> bytes:
        """gidgethub caches whole bodies; a page of repositories is 600 KB, of which we use 15."""
        try:
            return msgspec.json.encode(msgspec.json.decode(answer, type=self._shape))
        except (ValueError, RecursionError) as error:
            if answer.rstrip().endswith((b"}", b"]")):
                raise UnexpectedShape(f"GitHub's answer has an unexpected shape: {error}") from None
            raise Unreachable(
                "the answer from GitHub's address is not JSON", "not_github"
            ) from None


def _may_pass_at_once(failure: GitHubError) -> bool:
    if isinstance(failure, Unreachable):
        return failure.obstacle in ("no_connection", "no_answer", "unknown_host", "not_github")
    return type(failure) in (Transient, TokenRejected)
