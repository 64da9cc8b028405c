"""The App's own settings, and what each installation has accepted."""

import asyncio
from contextlib import suppress

from msgspec import Struct
from yarl import URL

from ingest import shapes
from ingest.shapes import Ref
from reconcile.context import JobContext, unless_refused
from reconcile.github.client import GitHub
from reconcile.github.failures import GitHubError, Refused, Transient
from store.database import Store
from store.facts import Fact
from store.facts.installations import AppRead, InstallationSeen, StatusChanged
from store.facts.reads import LookAgain
from store.queries import repositories
from store.queue.work import APP
from store.scalars import Text
from store.tables.installations import App, Installation
from store.vocabulary import DEFAULT_FACTORY, Priority

BOT_LOOKUP_SECONDS = 3


class _Owner(Struct):
    login: Text = ""
    type: Text = ""


class _App(Ref):
    html_url: Text
    permissions: dict[Text, Text]
    events: list[Text]
    slug: Text = ""
    owner: _Owner | None = None

    def __post_init__(self) -> None:
        self.slug = self.slug or URL(self.html_url).name

    def settings_url(self) -> str:
        owner = self.owner
        prefix = f"/organizations/{owner.login}" if owner and owner.type == "Organization" else ""
        return str(URL(self.html_url).with_path(f"{prefix}/settings/apps/{self.slug}/permissions"))


async def list_all(context: JobContext) -> None:
    app = await read_app(context.store, context.github)
    await context.add_facts(APP, AppRead(app))
    listed: dict[int, InstallationSeen] = {}
    async for each in context.github.app.each("/app/installations", shapes.Installation):
        listed[each.id] = each.fact()
        await context.add_facts(APP, listed[each.id])
    for stored in await context.store.scan(repositories.installations, DEFAULT_FACTORY):
        if stored.id not in listed:
            # Pages shift while they are read, so absence alone proves nothing.
            await context.add_facts(APP, LookAgain("installation", stored.id))
    if app.bot_id is None:
        # The look-up goes through one installation, which must not hold up the others.
        await context.checkpoint(APP)
        active = [each.id for each in listed.values() if each.status == "active"]
        with suppress(GitHubError):
            app.bot_id = await read_bot_id(context.github, app, active)
            await context.add_facts(APP, AppRead(app))


async def confirm(context: JobContext) -> None:
    installation_id = context.lease.installation_id
    fact = await read_installation(context.store, context.github, installation_id)
    await context.add_facts(installation_id, fact)


async def read_installation(store: Store, github: GitHub, installation_id: int) -> Fact:
    call = github.app.get(f"/app/installations/{installation_id}", shapes.Installation)
    if installation := await unless_refused(call, "not_found"):
        return installation.fact()
    # A deletion ends its triggers, so first rule out a wrong address or another App's key.
    app = await read_app(store, github)
    stored = await store.read(lambda db: db.one(Installation, installation_id))
    if stored.app_id not in (None, app.id):
        raise Refused(
            f"its deliveries came from App {stored.app_id}, "
            f"but the credentials are those of {app.slug} ({app.id})",
            "credentials",
        )
    return StatusChanged(installation_id, "deleted")


async def read_app(store: Store, github: GitHub) -> App:
    app = await github.app.get("/app", _App)
    stored = await store.read(repositories.app)
    if stored and stored.id != app.id:
        raise Refused(
            f"this database belongs to the App {stored.slug} ({stored.id}), "
            f"but the credentials are those of {app.slug} ({app.id})",
            "credentials",
        )
    return App(
        id=app.id,
        slug=app.slug,
        settings_url=app.settings_url(),
        permissions=app.permissions,
        events=app.events,
        bot_id=stored.bot_id if stored else None,
        checked_at=store.clock(),
        html_url=app.html_url,
    )


async def read_bot_id(github: GitHub, app: App, active_installations: list[int]) -> int:
    """GitHub tells the bot's user id to an installation or to anyone, but not to the App."""
    clients = [
        github.installation(each, None, Priority.REQUESTED) for each in active_installations[:1]
    ]
    failures: list[GitHubError] = []
    for client in [*clients, github.anonymous]:
        try:
            async with asyncio.timeout(BOT_LOOKUP_SECONDS):
                return (await client.get("/users/{name}", Ref, name=f"{app.slug}[bot]")).id
        except TimeoutError:
            failures.append(Transient("GitHub did not answer in time"))
        except GitHubError as failure:
            failures.append(failure)
    # A refusal is lasting only if both ways were refused.
    raise min(failures, key=lambda failure: isinstance(failure, Refused))
