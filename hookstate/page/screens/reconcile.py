"""The button that rereads GitHub, and how its runs are going."""

import msgspec
from aiohttp import web

from hookstate.api.errors import ApiError
from hookstate.api.names import FullName, OpaqueId
from hookstate.api.rate_limit import spend_github_request
from hookstate.api.routing import Params
from hookstate.page.addresses import address
from hookstate.page.forms import read_form
from hookstate.page.rendering import redirect
from hookstate.page.visit import Visit
from store.db.transaction import Transaction
from store.queries import operations
from store.queue import runs
from store.views.runs import run_view
from store.vocabulary import JobName

JOBS: tuple[JobName, ...] = ("installations", "protection", "pulls")


class RunIds(Params):
    runs: list[OpaqueId] = msgspec.field(default_factory=list)


async def start(visit: Visit) -> web.Response:
    _require_permission(visit)
    named = (await read_form(visit.request)).get("repository")
    try:
        repository = msgspec.convert(named, FullName) if named else None
    except msgspec.ValidationError:
        raise ApiError("bad_request", "name a repository as owner/name") from None
    await spend_github_request(visit.service, visit.factory, visit.headers)
    ids = await visit.store.write(_start_runs, visit.factory, repository)
    return redirect(visit.request, address("reconcile", runs=ids))


async def show_progress(visit: Visit) -> web.Response:
    _require_permission(visit)
    ids = visit.params(RunIds).runs[: len(JOBS)]
    if not ids:
        return redirect(visit.request, "")
    found = [await visit.store.read(operations.find_run, visit.factory, each) for each in ids]
    return await visit.render("reconcile.html", runs=[*map(run_view, found)])


def _require_permission(visit: Visit) -> None:
    if not visit.may_reconcile:
        raise ApiError("forbidden", "reconciling needs a key with the permission reconcile.run")


def _start_runs(tx: Transaction, factory: str, repository: str | None) -> list[str]:
    return [runs.start(tx, job, factory, repository=repository, thorough=True).id for job in JOBS]
