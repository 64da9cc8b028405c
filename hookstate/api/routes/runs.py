"""Reconcile runs."""

from operator import attrgetter

from hookstate.api.names import FullName, OpaqueId
from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from store.queries import operations
from store.queue import runs
from store.scalars import Id
from store.views import View
from store.views.runs import RunView, run_view
from store.vocabulary import JobName


class Runs(Paged):
    pass


class RunId(Params):
    id: OpaqueId


class NewRun(View, forbid_unknown_fields=True):
    job: JobName
    repository: FullName | None = None
    installation_id: Id | None = None


@route(
    "POST",
    "/v1/reconcile-runs",
    permission="reconcile.run",
    status=202,
    errors=["rate_limited", "github_request_failed"],
)
async def start_run(call: Call, body: NewRun) -> One[RunView]:
    """Reread GitHub for one job: all that the factory sees, an installation or a repository."""
    await call.spend_github_request()
    run = await call.store.write(
        runs.start, body.job, call.factory, body.installation_id, body.repository
    )
    return One(run_view(run))


@route("GET", "/v1/reconcile-runs", permission="reconcile.run")
async def list_runs(call: Call, params: Runs) -> Page[RunView]:
    """The factory's runs, newest first."""
    before = params.after(Place, None)
    found = await call.store.read(operations.runs, call.factory, before, params.wanted)
    return params.page(found, attrgetter("serial"), run_view)


@route("GET", "/v1/reconcile-runs/{id}", permission="reconcile.run")
async def get_run(call: Call, params: RunId) -> One[RunView]:
    """One run."""
    return One(run_view(await call.store.read(operations.find_run, call.factory, params.id)))
