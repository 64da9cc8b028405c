"""One request for a page, once its key has been accepted."""

from typing import Any

import msgspec
from aiohttp import web

from hookstate.api.paging import Paged, PageSize
from hookstate.api.routing import Params, parse_params
from hookstate.page.rendering import render
from hookstate.server.service import Service
from store.tables.tenants import Key
from store.tenants import scope


class Listing(Paged, kw_only=True):
    limit: PageSize = 50


class Visit:
    def __init__(self, service: Service, request: web.Request, key: Key) -> None:
        self.service, self.store, self.request = service, service.store, request
        self.factory = key.factory
        self.sees_all = scope.sees_all(key.factory)
        self.may_reconcile = "reconcile.run" in key.permissions
        self.required = service.settings.required_permissions
        # Added to the response, even when that is an error page.
        self.headers: dict[str, str] = {}

    def params[P: Params](self, shape: type[P]) -> P:
        """Forms send empty fields and shared links gather strange ones, so both are ignored."""
        names = {field.encode_name for field in msgspec.structs.fields(shape)}
        query = [pair for pair in self.request.query.items() if pair[0] in names and pair[1]]
        url = self.request.rel_url.with_query(query)
        return parse_params(self.request.clone(rel_url=url), shape)

    async def render(self, template: str, **values: Any) -> web.Response:
        health = await self.service.health(self.factory)
        shared = {"visit": self, "health": health, "now": self.store.clock()}
        return render(self.request, template, shared | values)
