"""What changed and who changed it, newest first."""

from operator import attrgetter

from aiohttp import web

from hookstate.api.errors import ApiError
from hookstate.api.names import FullName
from hookstate.api.paging import Place
from hookstate.page.visit import Listing, Visit
from hookstate.reports.history import TYPES_ABOUT, event_step
from store.queries import events, repositories


class Events(Listing, kw_only=True):
    about: str | None = None
    repository: FullName | None = None


async def show_list(visit: Visit) -> web.Response:
    params = visit.params(Events)
    if params.about and params.about not in TYPES_ABOUT:
        raise ApiError("bad_request", f"events are about one of: {', '.join(TYPES_ABOUT)}")
    named = params.repository
    repository = await visit.store.read(repositories.find, visit.factory, named) if named else None
    found = await visit.store.scan(
        events.latest,
        visit.factory,
        params.wanted,
        repository.id if repository else None,
        types=TYPES_ABOUT[params.about] if params.about else (),
        before=params.after(Place, None),
    )
    page = params.page(found, attrgetter("id"), event_step)
    return await visit.render("events.html", params=params, page=page, subjects=TYPES_ABOUT)
