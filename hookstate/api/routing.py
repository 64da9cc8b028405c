"""Routes are typed functions. Their annotations check requests and make the OpenAPI document."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import Any, get_origin, get_type_hints

import msgspec
from aiohttp import web
from msgspec import Struct

from hookstate.api.errors import ApiError, Code, as_api_error
from hookstate.api.rate_limit import spend_github_request
from hookstate.server.service import Service
from reconcile.github.failures import GitHubError
from store.errors import StoreError
from store.tables.tenants import Key
from store.vocabulary import DEFAULT_FACTORY, KeyPermission

type WebHandler = Callable[[web.Request], Awaitable[web.Response]]

FACTORY_HEADER = "X-Outerlayer-App-Id"
BODY_SECONDS = 10

_encode = msgspec.json.Encoder().encode


class Params(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """A route's path and query parameters. A misspelt filter is an error, not a wider answer."""


class One[T](Struct):
    data: T


class Call:
    """One request, once its key has been accepted."""

    key: Key

    def __init__(self, service: Service, request: web.Request, route: Route) -> None:
        self.service, self.store, self.request, self.route = service, service.store, request, route
        self.factory = DEFAULT_FACTORY
        self.status = route.status
        self.headers: dict[str, str] = {}

    async def admit(self) -> None:
        if self.route.permission:
            headers = self.request.headers
            self.key, self.factory = await self.service.keyring.admit(
                headers.get("Authorization", ""), headers.get(FACTORY_HEADER), self.route.permission
            )

    async def spend_github_request(self) -> None:
        await spend_github_request(self.service, self.factory, self.headers)


class Route:
    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[Any]],
        permission: KeyPermission | None,
        status: int,
        errors: Sequence[Code],
        around: Callable[[WebHandler], WebHandler],
    ) -> None:
        self.method, self.path, self.handler = method, path, handler
        # The path without its patterns, such as the one in {path:.+}.
        self.template = re.sub(r"{(\w+):[^}]*}", r"{\1}", path)
        self.permission, self.status, self.errors = permission, status, errors
        self._around = around
        hints = get_type_hints(handler)
        self.params: type[Params] | None = hints.get("params")
        self.body: type[Struct] | None = hints.get("body")
        self.response: Any = hints["return"]
        self.path_names = re.findall(r"{(\w+)}", self.template)

    def served_by(self, service: Service) -> WebHandler:
        return self._around(partial(self._handle, service))

    async def _handle(self, service: Service, request: web.Request) -> web.Response:
        call = Call(service, request, self)
        try:
            await call.admit()
            arguments: list[Any] = [parse_params(request, self.params)] if self.params else []
            if self.body:
                arguments.append(await _body(request, self.body))
            result = await self.handler(call, *arguments)
        except (ApiError, StoreError, GitHubError) as failure:
            return as_api_error(failure).response(call.headers)
        if isinstance(result, web.Response):
            return result
        return web.Response(
            status=call.status,
            body=_encode(result),
            content_type="application/json",
            headers=call.headers or None,
        )


ROUTES: list[Route] = []


def route[Handler: Callable[..., Awaitable[Any]]](
    method: str,
    path: str,
    *,
    permission: KeyPermission | None = "git.read",
    status: int = 200,
    errors: Sequence[Code] = (),
    around: Callable[[WebHandler], WebHandler] = lambda handle: handle,
) -> Callable[[Handler], Handler]:
    """A handler takes the call, then `params` and `body` if it has them."""

    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, path, handler, permission, status, errors, around))
        return handler

    return register


def parse_params[P: Params](request: web.Request, shape: type[P]) -> P:
    """A list may be given with commas between its items, or by repeating the parameter."""
    if not request.raw_path.isascii():
        raise ApiError("bad_request", "the URL must be percent-encoded")
    given: dict[str, Any] = request.match_info
    if request.query_string:
        query = {name: ",".join(request.query.getall(name)) for name in set(request.query)}
        lists = query.keys() & _list_names(shape)
        split = {name: [item.strip() for item in query[name].split(",")] for name in lists}
        given = query | split | given
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ApiError("bad_request", f"bad parameter: {error}".replace("$.", "")) from None


@cache
def _list_names(shape: type[Params]) -> set[str]:
    hints = get_type_hints(shape)
    fields = msgspec.structs.fields(shape)
    return {field.encode_name for field in fields if get_origin(hints[field.name]) is list}


async def _body(request: web.Request, shape: type[Struct]) -> Struct:
    try:
        return msgspec.json.decode(await read_whole(request, "body"), type=shape)
    except (ValueError, RecursionError) as error:
        raise ApiError("bad_request", f"bad body: {error}") from None


async def read_whole(request: web.Request, what: str) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except TimeoutError, ConnectionError, web.RequestPayloadError:
        raise ApiError("bad_request", f"the {what} did not arrive whole") from None
