"""The App and its installations."""

from operator import attrgetter

from yarl import URL

from hookstate.api.paging import Page, Paged, Place
from hookstate.api.routing import Call, One, Params, route
from reconcile.jobs.installations import read_app, read_bot_id
from store.apply import apply
from store.db.transaction import Cause
from store.facts.installations import AppRead
from store.queries import repositories
from store.scalars import Id
from store.tables.installations import App
from store.views import View
from store.views.installations import InstallationView, installation_view
from store.vocabulary import DEFAULT_FACTORY, Permissions


class Installations(Paged):
    pass


class InstallationId(Params):
    id: Id


class Bot(View):
    name: str
    email: str


class AppView(View):
    id: int
    slug: str
    permissions: Permissions
    events: list[str]
    bot: Bot


@route("GET", "/v1/installations")
async def list_installations(call: Call, params: Installations) -> Page[InstallationView]:
    """Installations, by id."""
    after = params.after(Place, 0)
    found = await call.store.read(repositories.installations, call.factory, after, params.wanted)
    return params.page(found, attrgetter("id"), installation_view)


@route("GET", "/v1/installations/{id}")
async def get_installation(call: Call, params: InstallationId) -> One[InstallationView]:
    """One installation."""
    found = await call.store.read(repositories.find_installation, call.factory, params.id)
    return One(installation_view(found))


@route("GET", "/v1/app", errors=["rate_limited", "github_request_failed", "github_unavailable"])
async def get_app(call: Call) -> One[AppView]:
    """The App, and the identity that its builds commit as. GitHub is asked only the first time."""
    app = await call.store.read(repositories.app)
    if app is None or app.bot_id is None:
        app = await _read_now(call)
    name = f"{app.slug}[bot]"
    email = f"{app.bot_id}+{name}@users.noreply.{URL(app.settings_url).host}"
    return One(AppView(app.id, app.slug, app.permissions, app.events, Bot(name, email)))


async def _read_now(call: Call) -> App:
    await call.spend_github_request()
    github = call.service.github
    assert github is not None
    installations = await call.store.read(repositories.installations, DEFAULT_FACTORY, 0, 100)
    active = [each.id for each in installations if each.status == "active"]
    app = await read_app(call.store, github)
    app.bot_id = app.bot_id or await read_bot_id(github, app, active)
    await call.store.write(apply, Cause(), [AppRead(app)])
    return app
