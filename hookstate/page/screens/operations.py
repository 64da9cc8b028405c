"""The lists behind the figures about hookstate itself."""

from operator import attrgetter, itemgetter

from aiohttp import web

from hookstate.api.errors import ApiError
from hookstate.api.paging import Place
from hookstate.page.visit import Listing, Visit
from store import deliveries
from store.queries import health, operations
from store.scalars import Text
from store.views.deliveries import delivery_view


async def show_reads(visit: Visit) -> web.Response:
    params = visit.params(Listing)
    seen = params.after(Place, 0)
    found = await visit.store.scan(health.failing_reads, visit.factory, seen, params.wanted)
    page = params.page(list(enumerate(found, seen + 1)), itemgetter(0), itemgetter(1))
    queue = await visit.store.scan(operations.queue_depths) if visit.sees_all else []
    return await visit.render("reads.html", params=params, page=page, queue=queue)


class Deliveries(Listing, kw_only=True):
    failed: bool = False


async def show_deliveries(visit: Visit) -> web.Response:
    if not visit.sees_all:
        raise ApiError("forbidden", "deliveries are shown only to the default factory")
    params = visit.params(Deliveries)
    found = await visit.store.scan(
        deliveries.latest,
        params.wanted,
        failed=params.failed,
        before=params.after(tuple[float, Text], None),
    )
    page = params.page(found, attrgetter("received_at", "id"), delivery_view)
    return await visit.render("deliveries.html", params=params, page=page)
