"""GitHub's App manifest flow, through a page that is served on loopback until it succeeds."""

import asyncio
import hmac
import json
import secrets
import socket
from collections.abc import Callable
from urllib.parse import quote

import aiohttp
import jinja2
import msgspec
from aiohttp import web
from yarl import URL

from hookstate.errors import Mistake
from hookstate.proxy import proxy_for
from hookstate.setup.manifest import NO_ADDRESS, Plan
from hookstate.setup.stored_app import RegisteredApp
from hookstate.terminal import note
from reconcile.github.failures import reason_in
from reconcile.github.network import open_session, unreachable

EXCHANGE_SECONDS = 30

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hookstate.setup"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


class Registration:
    """One run of the flow. `keep` stores the new App, or raises a Mistake to be tried again."""

    def __init__(self, plan: Plan, port: int, keep: Callable[[RegisteredApp], None]) -> None:
        # Now, so that a mistake in it shows before GitHub hands out a code.
        self._proxy = proxy_for(plan.api_url)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise Mistake(
                f"cannot listen on port {port} ({error.strerror}); choose another with --port"
            ) from None
        self._origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._plan = plan
        self._keep = keep
        self._state = secrets.token_urlsafe(32)
        self._app: RegisteredApp | None = None
        self._one_at_a_time = asyncio.Lock()
        self._kept = asyncio.Event()

    @property
    def url(self) -> str:
        # The page shows the state, so it needs the state: else any other user of this machine
        # could read it there and hand back an App of their own.
        return f"{self._origin}/?state={self._state}"

    async def run(self) -> RegisteredApp:
        site = web.Application()
        site.router.add_get("/", self._offer)
        site.router.add_get("/registered", self._finish, allow_head=False)
        runner = web.AppRunner(site, access_log=None)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            await self._kept.wait()
        finally:
            # Waits for a running handler, so Ctrl-C cannot fall between exchange and storing.
            await runner.cleanup()
        assert self._app is not None
        return self._app

    async def _offer(self, request: web.Request) -> web.Response:
        if not self._has_state(request):
            return _page(403, problem="Open the whole address that hookstate setup printed.")
        return _page(
            200,
            plan=self._plan,
            has_address=self._plan.webhook_url != NO_ADDRESS,
            action=f"{self._plan.apps_url}/new?state={self._state}",
            manifest=json.dumps(self._plan.manifest(f"{self._origin}/registered")),
        )

    async def _finish(self, request: web.Request) -> web.Response:
        if not self._has_state(request):
            return _page(403, problem="This answer does not belong to this run of hookstate setup.")
        code = request.query.get("code")
        if not code:
            return _page(400, problem="GitHub sent no code.", first_page=self.url)
        async with self._one_at_a_time:
            try:
                # A code works once. The App stays in memory, so that a reload can retry storing.
                self._app = self._app or await _exchange(self._plan, self._proxy, code)
                if not self._kept.is_set():
                    self._keep(self._app)
            except Mistake as mistake:
                problem = f"{mistake}. Setup is still waiting."
                note(f"hookstate: {problem}")
                return _page(503, problem=problem, first_page=self.url, may_retry=True)
            self._kept.set()
        return _page(200, install_url=install_url(self._app))

    def _has_state(self, request: web.Request) -> bool:
        state = request.query.get("state", "")
        return state.isascii() and hmac.compare_digest(state, self._state)


def install_url(app: RegisteredApp) -> str:
    return f"{app.html_url}/installations/new"


async def _exchange(plan: Plan, proxy: URL | None, code: str) -> RegisteredApp:
    url = f"{plan.api_url}/app-manifests/{quote(code, safe='')}/conversions"
    headers = {"Accept": "application/vnd.github+json", "User-Agent": "hookstate"}
    try:
        async with (
            open_session(plan.api_url, proxy, EXCHANGE_SECONDS) as session,
            session.post(url, headers=headers, allow_redirects=False) as response,
        ):
            body = await response.read()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Mistake(f"{unreachable(error)}; put that right and reload the page") from None
    if response.status == 404:
        raise Mistake(
            "GitHub does not know this code, which works once and for an hour; "
            f"delete the App at {plan.apps_url} if it is there, and start from the first page"
        )
    if response.status >= 300:
        reason = reason_in(body) or "no reason given"
        raise Mistake(f"GitHub answered {response.status}: {reason}; reload the page in a moment")
    try:
        return msgspec.json.decode(body, type=RegisteredApp)
    except msgspec.DecodeError:
        raise Mistake(
            f"the answer from {plan.api_url} is not a GitHub App; "
            "check for a proxy in between and reload the page"
        ) from None


def _page(status: int, **context: object) -> web.Response:
    nonce = secrets.token_urlsafe()
    return web.Response(
        status=status,
        text=_TEMPLATES.get_template("setup.html").render(nonce=nonce, **context),
        content_type="text/html",
        headers={
            # No form-action: browsers apply it to redirects, and GitHub may redirect to sign-on.
            "Content-Security-Policy": (
                f"default-src 'none'; style-src 'nonce-{nonce}'; "
                "base-uri 'none'; frame-ancestors 'none'"
            ),
            "Cache-Control": "no-store",
            "Referrer-Policy": "strict-origin",
        },
    )
