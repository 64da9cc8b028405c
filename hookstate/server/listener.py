"""Serving HTTP, with aiohttp's own errors in the same body as ours."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

import structlog
from aiohttp import web

from hookstate.api.errors import for_status
from hookstate.errors import Mistake
from ingest import WEBHOOK_PATH

IDLE_CONNECTION_SECONDS = 75
SHUTDOWN_SECONDS = 10
BACKLOG = 2048
LARGEST_HEAD = 32 * 1024
WEBHOOK_ROUTE = "webhook"

type Handler = Callable[[Any], Awaitable[web.StreamResponse]]

log = structlog.get_logger()


class _Connection(web.RequestHandler):
    _unfinished_head = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # aiohttp bounds each header but not their sum, which may be a megabyte a connection.
        is_idle = self._waiter is not None and not self._waiter.done()
        is_awaiting_request = is_idle or self._request_count == 0
        self._unfinished_head = self._unfinished_head + len(data) if is_awaiting_request else 0
        if self._unfinished_head > LARGEST_HEAD:
            self.force_close()

    def is_receiving_body(self) -> bool:
        request = self._current_request
        return request is not None and not request.content.is_eof()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        # aiohttp would log and echo the line that it could not parse, which may hold a key.
        if status >= 500:
            log.error("request failed", path=request.path, exc_info=exc)
        text = "the request is not valid HTTP" if status == 400 else HTTPStatus(status).phrase
        response = for_status(status, text).response()
        response.force_close()
        return response

    def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> Any:
        if resp.status >= 400 and resp.content_type == "text/plain":
            allowed = {"Allow": resp.headers["Allow"]} if "Allow" in resp.headers else None
            resp = for_status(resp.status, HTTPStatus(resp.status).phrase).response(allowed)
        return super().finish_response(request, resp, start_time)


def _deliveries_first(app: web.Application, routed: Handler) -> Handler:
    """Hands a delivery straight to its route's handler. Routing would cost 3% of the rate."""
    [receive] = (route.handler for route in app.router[WEBHOOK_ROUTE])

    def handle(request: Any) -> Awaitable[web.StreamResponse]:
        is_delivery = request.raw_path == WEBHOOK_PATH and request.method == "POST"
        # It is the router that answers `Expect: 100-continue`.
        return (receive if is_delivery and "Expect" not in request.headers else routed)(request)

    return handle


async def _uploads_finished(runner: web.AppRunner) -> None:
    """Once its shutdown begins, aiohttp drops incoming bytes, and then waits for them in vain."""
    assert runner.server is not None
    with suppress(TimeoutError):
        async with asyncio.timeout(SHUTDOWN_SECONDS):
            while any(
                isinstance(each, _Connection) and each.is_receiving_body()
                for each in runner.server.connections
            ):
                await asyncio.sleep(0.01)


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address. On leaving, requests in hand are finished first."""
    loop = asyncio.get_running_loop()
    runner = web.AppRunner(app, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    assert runner.server is not None
    runner.server.request_handler = _deliveries_first(app, runner.server.request_handler)

    def connection() -> _Connection:
        assert runner.server is not None
        return _Connection(
            runner.server,
            loop=loop,
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=IDLE_CONNECTION_SECONDS,
        )

    try:
        try:
            server = await loop.create_server(connection, host, port, backlog=BACKLOG)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Mistake(
                f"cannot listen on {host}:{port}: {cause}; "
                "choose another HOOKSTATE_PORT or HOOKSTATE_HOST"
            ) from None
        try:
            shown_host = f"[{host}]" if ":" in host else host
            yield f"http://{shown_host}:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            await _uploads_finished(runner)
    finally:
        await runner.cleanup()
