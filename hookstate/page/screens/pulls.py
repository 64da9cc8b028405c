"""Conflicts, a repository's open pull requests, and the page of one."""

from operator import attrgetter, itemgetter

from aiohttp import web
from yarl import URL

from hookstate.api.names import FullName, NamePart
from hookstate.api.paging import Place
from hookstate.api.routes.pulls import PullNumber
from hookstate.page.visit import Listing, Visit
from hookstate.reports import explanations
from store.queries import pulls, repositories, triggers
from store.vocabulary import TriggerFilter


class Conflicts(Listing, kw_only=True):
    state: TriggerFilter = "live"
    repository: FullName | None = None


class OpenPulls(Listing, kw_only=True):
    owner: NamePart
    name: NamePart


async def show_conflicts(visit: Visit) -> web.Response:
    params = visit.params(Conflicts)
    found = await visit.store.scan(
        triggers.page,
        visit.factory,
        params.state,
        params.repository,
        after=params.after(Place, 0),
        limit=params.wanted,
        newest_first=True,
    )
    page = params.page(found, itemgetter(0), itemgetter(1))
    disputed = await visit.store.scan(
        pulls.disputed, visit.factory, params.repository, params.wanted
    )
    return await visit.render("conflicts.html", params=params, page=page, disputed=disputed)


async def show_list(visit: Visit) -> web.Response:
    params = visit.params(OpenPulls)
    name, after = f"{params.owner}/{params.name}", params.after(Place, 0)
    found = await visit.store.scan(pulls.open_page, visit.factory, name, after, params.wanted)
    page = params.page(found, attrgetter("number"), lambda view: view)
    return await visit.render("pulls.html", params=params, page=page, repository=name)


async def show(visit: Visit) -> web.Response:
    params = visit.params(PullNumber)
    name, settle = f"{params.owner}/{params.name}", visit.service.settings.settle_seconds
    told = await visit.store.scan(explanations.of_pull, visit.factory, name, params.number, settle)
    app = await visit.store.read(repositories.app)
    github = app and URL(app.settings_url).origin()
    return await visit.render("pull.html", explanation=told, github=github)
