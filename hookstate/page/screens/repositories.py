"""The list of repositories, the page of one, and the search that leads to either."""

from contextlib import suppress
from operator import attrgetter
from typing import Annotated

from aiohttp import web
from msgspec import Meta, field

from hookstate.api.names import NamePart
from hookstate.api.paging import Place
from hookstate.api.routing import Params
from hookstate.page import addresses
from hookstate.page.rendering import redirect
from hookstate.page.visit import Listing, Visit
from hookstate.reports import explanations
from hookstate.reports.access import count_reports, read_report, read_reports
from hookstate.reports.explanations import RULE_EVENTS
from hookstate.reports.summary import gravest_first
from hookstate.reports.targets import Target, parse_target
from store.db.reader import Reader
from store.errors import NotFound
from store.findings import FindingCode
from store.queries import repositories
from store.queries.access import START
from store.scalars import Id, Text
from store.vocabulary import AccessStatus, Permissions

# Past this many names that contain a word, the search lists them and picks none.
MOST_CANDIDATES = 100

SearchText = Annotated[str, Meta(max_length=2000, pattern="^[^\x00]*$")]


class Search(Params):
    q: SearchText = ""


class Repositories(Listing, kw_only=True):
    q: SearchText = ""
    status: list[AccessStatus] = field(default_factory=list)
    finding: list[FindingCode] = field(default_factory=list)


class ByName(Params):
    owner: NamePart
    name: NamePart


class ById(Params):
    id: Id
    pull: Id | None = None


async def show_list(visit: Visit) -> web.Response:
    params = visit.params(Repositories)
    found = await visit.store.scan(
        read_reports,
        visit.factory,
        visit.required,
        statuses=params.status,
        findings=params.finding,
        containing=params.q.strip().lower(),
        after=params.after(tuple[Text, Place], START),
        limit=params.wanted,
    )
    counts = await visit.store.scan(count_reports, visit.factory, visit.required)
    return await visit.render(
        "repositories.html",
        params=params,
        page=params.page(found, attrgetter("position"), lambda report: report),
        counts=counts,
        finding_codes=gravest_first(counts.by_finding),
    )


async def show(visit: Visit) -> web.Response:
    params = visit.params(ByName)
    name = f"{params.owner}/{params.name}"
    told = await visit.store.scan(explanations.of_repository, visit.factory, name, visit.required)
    return await visit.render("repository.html", explanation=told, rule_events=RULE_EVENTS)


async def find_by_id(visit: Visit) -> web.Response:
    """Events link here, because the name in an old event may since have gone to another."""
    params = visit.params(ById)
    repository = await visit.store.read(repositories.find_by_id, visit.factory, params.id)
    if (await visit.store.read(repositories.find, visit.factory, repository.name)).id != params.id:
        raise NotFound("that repository is gone, and another has taken its name")
    return redirect(visit.request, addresses.of_repository(repository.name, params.pull))


async def search(visit: Visit) -> web.Response:
    target = parse_target(visit.params(Search).q)
    if name := await visit.store.scan(_only_match, visit.factory, visit.required, target):
        return redirect(visit.request, addresses.of_repository(name, target.number))
    return redirect(visit.request, addresses.address("repositories", q=target.name))


def _only_match(db: Reader, factory: str, required: Permissions, target: Target) -> str | None:
    if target.is_full_name:
        with suppress(NotFound):
            return read_report(db, factory, target.name, required).repository
    word = target.name.lower()
    found = read_reports(db, factory, required, containing=word, limit=MOST_CANDIDATES)
    names = [report.repository for report in found]
    if target.number and len(names) < MOST_CANDIDATES:
        names = [name for name in names if name.lower().endswith(f"/{word}")] or names
    return names[0] if len(names) == 1 and word else None
