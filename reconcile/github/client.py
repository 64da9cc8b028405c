"""The App's way to GitHub, and the clients that call REST and GraphQL through it."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from types import GenericAlias
from typing import Any

import aiohttp
import msgspec
from cachetools import LRUCache, TTLCache
from gidgethub import GraphQLException, QueryError
from yarl import URL

from reconcile.github.budget import Budget
from reconcile.github.call import Call
from reconcile.github.credentials import AppJwt, Credential, InstallationToken
from reconcile.github.failures import GraphQLError, Refused, Transient, UnexpectedShape
from reconcile.github.identity import Identity
from reconcile.github.limits import UNKNOWN_LIMITS, MinuteLimits
from reconcile.github.network import open_session
from store.database import Store
from store.queue.work import APP
from store.scalars import Time
from store.vocabulary import Priority

# GitHub ends a query itself after 10 s.
TIMEOUT_SECONDS = 15
IDLE_TOKEN_SECONDS = 3600
# Of the other installations only the token is kept, so that memory stays flat with thousands.
IDENTITIES_KEPT = 500


class _Token(msgspec.Struct):
    token: str
    expires_at: Time


class GitHub:
    """Hands out clients that call as the App or as an installation."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        api_url: str,
        app_id: str,
        private_key: str,
        store: Store,
        limits: MinuteLimits,
    ) -> None:
        self.session, self.clock = session, store.clock
        self._store, self._limits = store, limits
        self.api_url = api_url
        self.is_enterprise_server = api_url.endswith("/api/v3")
        self.graphql_url = f"{api_url.removesuffix('/v3')}/graphql"
        app = Identity(AppJwt(app_id, private_key), Budget(APP, store, UNKNOWN_LIMITS, self.clock))
        self.app = Client(self, app, Priority.VERIFY)
        # Its small quota belongs to this machine's address, and must not hold up the App.
        nobody = Identity(Credential(), Budget(APP, None, UNKNOWN_LIMITS, self.clock))
        self.anonymous = Client(self, nobody, Priority.VERIFY)
        self._tokens: TTLCache[int, InstallationToken] = TTLCache(2**20, IDLE_TOKEN_SECONDS)
        self._identities: LRUCache[InstallationToken, Identity] = LRUCache(IDENTITIES_KEPT)

    def installation(self, installation_id: int, token_epoch: int | None, priority: int) -> Client:
        token = self._tokens.get(installation_id) or InstallationToken(
            installation_id, self._mint, self.clock
        )
        self._tokens[installation_id] = token
        if token_epoch is not None:
            token.require_epoch(token_epoch)
        if token not in self._identities:
            budget = Budget(installation_id, self._store, self._limits, self.clock)
            self._identities[token] = Identity(token, budget)
        return Client(self, self._identities[token], priority)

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
    store: Store,
    *,
    proxy: URL | None = None,
    limits: MinuteLimits,
    timeout: float = TIMEOUT_SECONDS,
) -> AsyncIterator[GitHub]:
    async with open_session(api_url, proxy, timeout) as session:
        yield GitHub(session, api_url, app_id, private_key, store, limits)


class Client:
    """Paths are URI templates: pass users' text as variables, which are percent-encoded."""

    def __init__(self, github: GitHub, identity: Identity, priority: int) -> None:
        self.github, self.identity, self.priority = github, identity, priority
        self.queries_answered, self.has_answers = 0, False

    async def raise_if_blocked(self) -> None:
        """Raises the Wait that a query would, and makes none."""
        await self.identity.budget.raise_if_blocked(self.priority)

    async def discard_token(self) -> None:
        credential = self.identity.credential
        credential.discard(await credential.authorization())

    async def get[T](self, path: str, shape: type[T], **variables: Any) -> T:
        return msgspec.convert(await self._cached(path, shape).getitem(path, variables), shape)

    async def get_uncached[T](self, path: str, shape: type[T], **variables: Any) -> T:
        """For answers that are not worth keeping."""
        return msgspec.convert(await Call(self, shape).getitem(path, variables), shape)

    async def get_raw(self, path: str, **variables: str) -> bytes:
        """A file's own bytes. As base64 in JSON they would take seven times the memory."""
        return await Call(self, bytes).get_raw(path, variables)

    async def post[T](self, path: str, shape: type[T]) -> T:
        return msgspec.convert(await Call(self, shape).post(path, data=b""), shape)

    async def each[T](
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

    async def all[T](
        self, path: str, shape: type[T], under: str | None = None, **variables: Any
    ) -> list[T]:
        return [item async for item in self.each(path, shape, under, **variables)]

    async def graphql[T](
        self, query: str, shape: type[T], **variables: Any
    ) -> tuple[T, list[GraphQLError]]:
        """The data, which may be partial, and the errors that say where."""
        call, errors = Call(self, nodes=len(variables.get("ids", ()))), []
        try:
            try:
                # Without `endpoint`, gidgethub would send the token to api.github.com.
                data = await call.graphql(query, endpoint=self.github.graphql_url, **variables)
            except QueryError as error:
                data = error.response.get("data")
                errors = msgspec.convert(error.response["errors"], list[GraphQLError])
        except GraphQLException, ValueError, LookupError, TypeError:
            raise Transient("GitHub's GraphQL answer was not the JSON expected") from None
        self.queries_answered += 1
        return shaped(data, shape), errors

    def _cached(self, path: str, shape: Any) -> Call:
        return Call(self, shape, self.identity.etags_for(path))


def shaped[T](data: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise UnexpectedShape(f"GitHub's answer has an unexpected shape: {error}") from None


@cache
def _page_of(field: str, items: Any) -> type[msgspec.Struct]:
    def require_items(page: Any) -> None:
        # GitHub may leave an empty list out. Only a count of 0 shows that it was empty.
        if getattr(page, field) is None:
            if page.total_count != 0:
                raise ValueError(f"it has no `{field}`")
            setattr(page, field, [])

    fields = [(field, items | None, None), ("total_count", int | None, None)]
    return msgspec.defstruct("Page", fields, namespace={"__post_init__": require_items})
