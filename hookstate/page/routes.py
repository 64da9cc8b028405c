"""The page's routes. Each failure is a page too."""

from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from hookstate.api.errors import ApiError, as_api_error
from hookstate.api.routing import WebHandler, read_whole
from hookstate.connections import RECONCILING_IS_OFF
from hookstate.page.overview import read_overview
from hookstate.page.rendering import HEADERS, page_path, render, stylesheet
from hookstate.page.sign_in import COOKIE, Sessions, is_cross_site
from hookstate.reports import explanations
from hookstate.server.service import Service
from store.db.transaction import Transaction
from store.errors import StoreError
from store.queue import runs
from store.tables.tenants import Key
from store.tenants import rate_limit
from store.vocabulary import JobName

BUTTON_JOBS: tuple[JobName, ...] = ("installations", "protection", "pulls")


class StatusPage:
    def __init__(self, service: Service, shared_secret: str) -> None:
        self._service, self._store = service, service.store
        self._sessions = Sessions(service.store, service.keyring, shared_secret)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.route(method, path, partial(_answer, handler))
            for method, path, handler in (
                ("GET", "/", self._overview),
                ("GET", "/repositories/{owner}/{name}", self._repository),
                ("GET", "/repositories", self._look_up),
                ("GET", "/status.css", _stylesheet),
                ("POST", "/sign-in", self._sign_in),
                ("POST", "/sign-out", _sign_out),
                ("POST", "/reconcile", self._reconcile),
            )
        ]

    async def _overview(self, request: web.Request) -> web.Response:
        key, service = await self._sessions.visitor(request), self._service
        required = service.settings.required_permissions
        overview = await self._store.scan(read_overview, key.factory, required, service.intervals)
        verdict = await service.health()
        return self._render("overview.html", request, key, overview=overview, health=verdict)

    async def _repository(self, request: web.Request) -> web.Response:
        key = await self._sessions.visitor(request)
        name = _repository_name("{owner}/{name}".format_map(request.match_info))
        required = self._service.settings.required_permissions
        explanation = await self._store.scan(
            explanations.of_repository, key.factory, name, required
        )
        return self._render("repository.html", request, key, explanation=explanation)

    async def _look_up(self, request: web.Request) -> web.Response:
        return _see(page_path(_repository_name(request.query.get("name", "").strip())))

    async def _sign_in(self, request: web.Request) -> web.Response:
        response = _see("/")
        await self._sessions.sign_in(request, (await _form(request)).get("key", ""), response)
        return response

    async def _reconcile(self, request: web.Request) -> web.Response:
        key = await self._sessions.visitor(request)
        if "reconcile.run" not in key.permissions:
            raise ApiError("forbidden", "the key lacks reconcile.run")
        if self._service.github is None:
            raise ApiError("github_request_failed", RECONCILING_IS_OFF)
        named = (await _form(request)).get("repository")
        repository = _repository_name(named) if named else None

        limit = self._service.settings.rate_limit
        allowance = await self._store.write(rate_limit.spend_request, key.factory, limit)
        if not allowance.granted:
            wait = allowance.retry_after
            response = _problem(ApiError("rate_limited", f"too many requests; wait {wait} s"))
            response.headers["Retry-After"] = str(wait)
            return response
        await self._store.write(_start_runs, key.factory, repository)
        return _see(f"{page_path(repository) if repository else '/'}?reconciling")

    def _render(self, template: str, request: web.Request, key: Key, **values: Any) -> web.Response:
        return render(
            template,
            factory=key.factory,
            may_reconcile="reconcile.run" in key.permissions and self._service.github is not None,
            is_reconciling="reconciling" in request.query,
            **values,
        )


async def _answer(handler: WebHandler, request: web.Request) -> web.Response:
    try:
        if request.method == "POST" and is_cross_site(request):
            raise ApiError("forbidden", "this form was sent from another site")
        return await handler(request)
    except (ApiError, StoreError) as failure:
        return _problem(as_api_error(failure))


async def _stylesheet(request: web.Request) -> web.Response:
    return web.Response(body=stylesheet(), content_type="text/css", headers=HEADERS)


async def _sign_out(request: web.Request) -> web.Response:
    response = _see("/")
    response.del_cookie(COOKIE)
    return response


def _start_runs(tx: Transaction, factory: str, repository: str | None) -> None:
    for job in BUTTON_JOBS:
        runs.start(tx, job, factory, repository=repository)


def _problem(failure: ApiError) -> web.Response:
    wants_key = failure.status == 401 or failure.error.required_permission == "git.read"
    # Nobody has been admitted yet, and a database's own words may name its host or its file.
    message = "the database is unavailable" if failure.status == 503 else failure.error.message
    template = "sign_in.html" if wants_key else "problem.html"
    response = render(template, status=failure.status, problem=message[:1].upper() + message[1:])
    if failure.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _see(path: str) -> web.Response:
    return web.Response(status=303, headers=HEADERS | {"Location": path})


def _repository_name(text: str) -> str:
    owner, _, name = text.partition("/")
    if not (owner and name and text.isprintable()) or "/" in name:
        raise ApiError("not_found", "name a repository as owner/name")
    return text


async def _form(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await read_whole(request, "form")).decode(errors="replace")))
