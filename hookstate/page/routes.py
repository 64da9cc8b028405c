"""The page's routes, and signing in and out. Each failure is a page too."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from hookstate.api.errors import ApiError, Code, as_api_error
from hookstate.api.routing import ROUTES, WebHandler
from hookstate.page import addresses
from hookstate.page.forms import is_cross_site, read_form
from hookstate.page.rendering import redirect, render, stylesheet
from hookstate.page.screens import events, operations, overview, pulls, reconcile, repositories
from hookstate.page.sessions import Sessions
from hookstate.page.visit import Visit
from hookstate.server.service import Service
from ingest import WEBHOOK_PATH
from store.errors import StoreError

type Screen = Callable[[Visit], Awaitable[web.Response]]

# These need a key with `git.read`.
SCREENS: list[tuple[str, str, Screen]] = [
    ("GET", "/", overview.show),
    ("GET", "/search", repositories.search),
    ("GET", "/repositories", repositories.show_list),
    ("GET", "/repositories/{id:[0-9]+}", repositories.find_by_id),
    ("GET", "/repositories/{owner}/{name}", repositories.show),
    ("GET", "/repositories/{owner}/{name}/pulls", pulls.show_list),
    ("GET", "/repositories/{owner}/{name}/pulls/{number}", pulls.show),
    ("GET", "/conflicts", pulls.show_conflicts),
    ("GET", "/events", events.show_list),
    ("GET", "/reads", operations.show_reads),
    ("GET", "/deliveries", operations.show_deliveries),
    ("GET", "/reconcile", reconcile.show_progress),
    ("POST", "/reconcile", reconcile.start),
]
# A database's own words may name its host or its file, and the visitor may be a stranger.
_STORE_PROBLEMS: dict[Code, str] = {
    "store_unavailable": "the database is unavailable",
    "internal_error": "the database refused a query; hookstate's log has the reason",
}


class StatusPage:
    def __init__(self, service: Service, shared_secret: str) -> None:
        self._service = service
        self._sessions = Sessions(service.store, service.keyring, shared_secret)

    def routes(self) -> list[web.RouteDef]:
        handlers: list[tuple[str, str, WebHandler]] = [
            *((method, path, partial(self._visit, screen)) for method, path, screen in SCREENS),
            ("GET", "/status.css", stylesheet),
            ("GET", "/sign-in", _sign_in_form),
            ("POST", "/sign-in", self._sign_in),
            ("POST", "/sign-out", self._sign_out),
        ]
        routes = [web.route(method, path, partial(_answer, h)) for method, path, h in handlers]
        return [*routes, web.route("*", _any_other_path(), _unknown_address)]

    async def _visit(self, screen: Screen, request: web.Request) -> web.Response:
        visit = Visit(self._service, request, await self._sessions.key_of(request))
        response = await _answer(lambda _: screen(visit), request, visit)
        response.headers.update(visit.headers)
        return response

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        next_address = addresses.within_page(form.get("next", ""))
        response = redirect(request, next_address)
        try:
            await self._sessions.sign_in(request, form.get("key", ""), response)
        except ApiError as refusal:
            return _ask_for_key(request, refusal, next_address)
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = redirect(request, "sign-in")
        await self._sessions.sign_out(request, response)
        return response


async def _answer(
    handler: WebHandler, request: web.Request, visit: Visit | None = None
) -> web.Response:
    try:
        if request.method == "POST" and await is_cross_site(request):
            raise ApiError("forbidden", "this form was sent from another site")
        return await handler(request)
    except (ApiError, StoreError) as failure:
        return _problem(request, as_api_error(failure), visit)


def _problem(request: web.Request, failure: ApiError, visit: Visit | None = None) -> web.Response:
    error = failure.error
    if error.code == "unauthorized" or error.required_permission == "git.read":
        asked_for = addresses.asked_for(request) if request.method == "GET" else ""
        return _ask_for_key(request, failure, asked_for)
    message = _STORE_PROBLEMS.get(error.code, error.message)
    return render(request, "problem.html", {"problem": message, "visit": visit}, failure.status)


def _ask_for_key(request: web.Request, refusal: ApiError, next_address: str) -> web.Response:
    values: dict[str, object] = {"problem": refusal.error.message, "next": next_address}
    response = render(request, "sign_in.html", values, refusal.status)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _sign_in_form(request: web.Request) -> web.Response:
    return render(request, "sign_in.html", {"problem": "", "next": ""})


def _any_other_path() -> str:
    """A pattern that leaves the API's and the receiver's 404 and 405 to the router."""
    paths = [WEBHOOK_PATH, *(route.path for route in ROUTES)]
    taken = "|".join(sorted({re.escape(path.split("/")[1]) for path in paths}))
    return f"/{{other:(?!(?:{taken})(?:/|$)).*}}"


async def _unknown_address(request: web.Request) -> web.Response:
    path, mark, query = addresses.asked_for(request).partition("?")
    if request.method == "GET" and path.endswith("/"):
        return redirect(request, addresses.within_page(path.rstrip("/") + mark + query))
    not_found = ApiError("not_found", "there is nothing at this address")
    is_browser = "text/html" in request.headers.get("Accept", "")
    return _problem(request, not_found) if is_browser else not_found.response()
