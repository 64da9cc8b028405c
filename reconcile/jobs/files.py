"""The watched files of default branches: their blob ids, and the text of those that changed.

The protection sweep asks for the ids in its own query, so an unchanged file costs no request.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from reconcile.conflicts.git_objects import GitObjects
from reconcile.context import JobContext
from reconcile.github.client import Client, GitHub
from reconcile.github.failures import GitHubError, Refused, Transient
from reconcile.github.nodes import read_nodes
from reconcile.github.watched_files import (
    TEXT_QUERY,
    Answer,
    TextNode,
    WatchedNode,
    query,
    without_texts,
)
from store.apply import apply
from store.database import Store
from store.db.transaction import Cause
from store.facts.files import FilesRead
from store.facts.reads import LookAgain
from store.queries import files
from store.queue.leases import Done
from store.tables.installations import Repository
from store.vocabulary import Priority

REPOSITORIES_IN_A_QUERY = 50

type Results = Mapping[int, FilesRead | GitHubError]


async def read_all(context: JobContext) -> None:
    if reader := _reader_for(context):
        for repository_id, found in (await reader.read(context.lease.repositories)).items():
            if isinstance(found, GitHubError):
                context.set_outcome(repository_id, found)
            else:
                await context.add_facts(repository_id, found)
    context.set_remaining_outcomes(Done())


async def from_sweep(context: JobContext, answers: Mapping[int, Answer]) -> None:
    """What cannot be read here is left to work of its own, so that the sweep does not fail."""
    if reader := _reader_for(context):
        results = await reader.complete(context.lease.repositories, answers)
        for repository_id, found in results.items():
            fact = found if isinstance(found, FilesRead) else LookAgain("files", repository_id)
            await context.add_facts(repository_id, fact)


async def read_now(
    store: Store, github: GitHub, repository_id: int, paths: tuple[str, ...]
) -> None:
    """For a gateway that is waiting."""
    repository, installation, start_serial = await store.read(files.source, repository_id)
    client = github.installation(installation.id, installation.token_epoch, Priority.VERIFY)
    found = (await _Reader(store, client, paths).read([repository]))[repository_id]
    if isinstance(found, GitHubError):
        raise found
    await store.write(apply, Cause(start_serial=start_serial), [found])


def _reader_for(context: JobContext) -> _Reader | None:
    # Without Contents no push is delivered, so what was read could never be trusted.
    if not context.watched_files or context.is_withheld("contents"):
        return None
    return _Reader(context.store, context.client, context.watched_files)


class _Reader:
    def __init__(self, store: Store, client: Client, paths: tuple[str, ...]) -> None:
        self._store, self._client, self._paths = store, client, paths
        self._began_at = store.clock()
        self._reads: dict[int, FilesRead] = {}
        self._failures: dict[int, GitHubError] = {}

    async def read(self, repositories: Sequence[Repository]) -> Results:
        answers = {}
        async for repository, node, errors in read_nodes(
            self._client, query(self._paths), WatchedNode, repositories, REPOSITORIES_IN_A_QUERY
        ):
            if isinstance(node, Transient):
                self._failures[repository.id] = node
            else:
                answers[repository.id] = Answer(node, errors)
        return await self.complete(repositories, answers)

    async def complete(
        self, repositories: Sequence[Repository], answers: Mapping[int, Answer]
    ) -> Results:
        """Add the text of each version that is not stored yet."""
        stored = await self._store.read(files.versions, list(answers))
        lacking: dict[str, list[Repository]] = {path: [] for path in self._paths}
        for repository in (each for each in repositories if each.id in answers):
            try:
                read = without_texts(
                    repository.id, answers[repository.id], self._paths, self._began_at
                )
            except Transient as failure:
                self._failures[repository.id] = failure
                continue
            self._reads[repository.id] = read
            for path, version in read.files.items():
                known = stored.get(repository.id, {}).get(path)
                if version and known and replace(known, problem=version.problem) == version:
                    read.files[path] = known
                elif version and not version.problem:
                    lacking[path].append(repository)
        for path, holders in lacking.items():
            try:
                await self._add_texts(path, holders)
            except GitHubError as failure:
                self._failures |= dict.fromkeys((each.id for each in holders), failure)
        return {**self._reads, **self._failures}

    async def _add_texts(self, path: str, repositories: Sequence[Repository]) -> None:
        client, at = self._client, f"HEAD:{path}"
        async for repository, node, _ in read_nodes(
            client, TEXT_QUERY, TextNode, repositories, REPOSITORIES_IN_A_QUERY, expression=at
        ):
            read = self._reads[repository.id]
            version = read.files[path]
            assert version is not None
            shown = node.object.text if isinstance(node, TextNode) and node.object else None
            objects = GitObjects(client, repository.id, repository.node_id, repository.name)
            try:
                text = _as_text(await objects.content(version.blob_sha, shown))
            except (Transient, Refused) as failure:
                self._failures[repository.id] = failure
                continue
            if text is None:
                read.files[path] = replace(version, problem="is not UTF-8 text")
            else:
                read.texts[version.blob_sha] = text


def _as_text(content: bytes) -> str | None:
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None
