"""Which repositories each installation holds."""

from functools import partial

from ingest import shapes
from reconcile.context import JobContext, path_of, unless_refused
from reconcile.github.client import GitHub
from reconcile.github.nodes import Node, Unreadable, read_batch
from reconcile.jobs.installations import read_app
from store.facts import Fact
from store.facts.installations import RepositoriesListed
from store.facts.reads import LookAgain
from store.facts.repositories import RepositoryDetails, RepositoryHeld, RepositoryRemoved
from store.queries import repositories
from store.scalars import Text
from store.tables.installations import Repository

NAMES = "query Names($ids: [ID!]!) { nodes(ids: $ids) { ... on Repository { nameWithOwner } } }"


class NamedRepository(Node):
    name_with_owner: Text


async def list_all(context: JobContext) -> None:
    installation_id = context.lease.installation_id
    unlisted = await context.store.scan(repositories.ids_held_by, installation_id)
    listing = context.client.each("/installation/repositories", shapes.Repository, "repositories")
    async for repository in listing:
        unlisted.discard(repository.id)
        held = RepositoryHeld(repository.details(installation_id))
        await context.add_facts(installation_id, held)
    await context.add_facts(installation_id, RepositoriesListed(installation_id))
    # Pages shift while they are read, so absence only asks for a direct read.
    for repository_id in unlisted:
        await context.add_facts(installation_id, LookAgain("repository", repository_id))


async def confirm(context: JobContext) -> None:
    # With a wrong address or another App's key, every repository would seem gone or handed over.
    await read_app(context.store, context.github)
    await context.for_each(context.lease.repositories, partial(_whereabouts, context))


async def _whereabouts(context: JobContext, repository: Repository) -> list[Fact]:
    facts = await _held_as(context, repository, repository.name)
    if facts is None and (name := await _current_name(context, repository)) != repository.name:
        facts = await _held_as(context, repository, name)
    return facts or [RepositoryRemoved(repository.id, repository.installation_id)]


async def _held_as(context: JobContext, repository: Repository, name: str) -> list[Fact] | None:
    """None if no installation holds this very repository under that name."""
    holder = await holder_of(context.github, name)
    if holder is None:
        return None
    if holder.suspended_at:
        # Nothing can be read through it, but whoever else we took for the holder is not.
        is_another = holder.id != repository.installation_id
        gone = [RepositoryRemoved(repository.id, repository.installation_id)] if is_another else []
        return [holder.fact(), *gone]
    found = await read_held(context.github, holder, name, context.lease.priority)
    return [RepositoryHeld(found)] if found.id == repository.id else None


async def holder_of(github: GitHub, name: str) -> shapes.Installation | None:
    call = github.app.get(
        "/repos/{owner}/{repo}/installation", shapes.Installation, **path_of(name)
    )
    return await unless_refused(call, "not_found")


async def read_held(
    github: GitHub, holder: shapes.Installation, name: str, priority: int
) -> RepositoryDetails:
    """GitHub redirects a former name, so what is found may have another."""
    client = github.installation(holder.id, None, priority)
    read = partial(client.get, "/repos/{owner}/{repo}", shapes.Repository, **path_of(name))
    found = await unless_refused(read(), "not_found")
    if found is None:
        # It is held, so this is no removal: the token may be older than the repository.
        await client.discard_token()
        found = await read()
    return found.details(holder.id)


async def _current_name(context: JobContext, repository: Repository) -> str:
    """It may have been renamed unheard, and its old name taken."""
    if context.installation and context.installation.status == "active":
        [(node, _)] = await read_batch(context.client, NAMES, NamedRepository, [repository])
        if isinstance(node, NamedRepository):
            return node.name_with_owner
        if not (isinstance(node, Unreadable) and node.is_hidden):
            raise node
    return repository.name
