"""A reverse proxy that serves hookstate under a prefix, and rewrites nothing that it answers."""

from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL


@asynccontextmanager
async def under_prefix(upstream, prefix):
    """Yields the public address. Anything outside the prefix is 404."""

    async def forward(request):
        url = URL(upstream + request.raw_path.removeprefix(prefix), encoded=True)
        async with session.request(
            request.method,
            url,
            headers=request.headers,
            data=await request.read() or None,
            allow_redirects=False,
        ) as answer:
            body = await answer.read()
            return web.Response(status=answer.status, headers=answer.headers, body=body)

    app = web.Application()
    app.router.add_route("*", prefix + "/{path:.*}", forward)
    async with (
        aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session,
        TestServer(app) as server,
    ):
        yield str(server.make_url(f"{prefix}/"))
