"""`hookstate serve`: the receiver, the API, the worker and the timers, in one process."""

import asyncio
import gc
import signal
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

import hookstate.api.routes  # noqa: F401
from hookstate.api.errors import ApiError, Code
from hookstate.api.routing import ROUTES
from hookstate.connections import RECONCILING_IS_OFF, github_for, store_for
from hookstate.page.routes import StatusPage
from hookstate.server.listener import WEBHOOK_ROUTE, listening
from hookstate.server.service import Service
from hookstate.settings import Settings, webhook_secret
from hookstate.terminal import say
from ingest import WEBHOOK_PATH
from ingest.receiver import Receiver
from store.deliveries import expect_app
from store.vocabulary import Clock

LARGEST_API_BODY = 2**20


def application(service: Service) -> web.Application:
    settings = service.settings
    secret, _ = webhook_secret(settings)
    accepted = [each for each in (secret, settings.webhook_secret_previous) if each]
    app = web.Application(client_max_size=LARGEST_API_BODY)
    receiver = Receiver(service.recorder, accepted, service.store.clock, _refusal_of_a_delivery)
    app.router.add_post(WEBHOOK_PATH, receiver.handle, name=WEBHOOK_ROUTE)
    for route in ROUTES:
        app.router.add_route(route.method, route.path, route.served_by(service))
    app.router.add_routes(StatusPage(service, secret).routes())
    return app


def _refusal_of_a_delivery(code: Code, message: str) -> web.Response:
    response = ApiError(code, message).response()
    # A delivery is signed; no bearer token would help it.
    response.headers.pop("WWW-Authenticate", None)
    return response


@asynccontextmanager
async def running(
    settings: Settings, clock: Clock = time.time
) -> AsyncIterator[tuple[str, Service]]:
    """Yields the address and the service. Parts stop in the reverse of the order they start in."""
    async with AsyncExitStack() as parts:
        store = await parts.enter_async_context(store_for(settings, migrate=True, clock=clock))
        await expect_app(store, settings.app_id)
        github = await parts.enter_async_context(github_for(settings, store))
        service = Service(settings, store, github)
        app = application(service)
        address = await parts.enter_async_context(listening(app, settings.host, settings.port))
        parts.callback(service.waiters.close)
        await parts.enter_async_context(service.in_background())
        yield address, service


async def serve(settings: Settings) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    _, secret_location = webhook_secret(settings)
    async with running(settings) as (address, service):
        say(f"hookstate is listening on {address}")
        say(f"  status page     {address}/")
        say(f"  webhook URL     {address}{WEBHOOK_PATH}")
        say(f"  webhook secret  {secret_location}")
        say(f"  database        {service.store.backend.location}")
        if service.github is None:
            say(f"Deliveries are recorded, but {RECONCILING_IS_OFF}")
        say("Next: `hookstate keys create NAME` makes a key for a gateway or the status page,")
        say("and `hookstate doctor` checks the set-up.")
        # What is loaded by now lives for good; the collector need not walk it again and again.
        gc.freeze()
        await stop.wait()
