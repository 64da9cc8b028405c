"""Watched files, as the default branch has them."""

import asyncio
from weakref import WeakValueDictionary

from msgspec.structs import asdict

from hookstate.api.errors import ApiError
from hookstate.api.names import NamePart
from hookstate.api.routes.access import require
from hookstate.api.routing import Call, One, Params, route
from reconcile.conflicts.verify import DEADLINE_SECONDS, READS, REREAD_PAUSE_SECONDS
from reconcile.jobs.files import read_now
from store.queries import files, repositories
from store.queries.files import CurrentFile
from store.views.files import FileView, file_summary

# Callers that want one repository's files take turns, so the first one's read serves the rest.
_turns: WeakValueDictionary[tuple[object, int], asyncio.Lock] = WeakValueDictionary()


class FilePath(Params):
    owner: NamePart
    name: NamePart
    path: str


@route(
    "GET",
    "/v1/repositories/{owner}/{name}/files/{path:.+}",
    errors=[
        "file_unreadable",
        "repository_permissions_pending",
        "installation_suspended",
        "not_installed",
        "rate_limited",
        "github_request_failed",
        "github_unavailable",
    ],
)
async def get_file(call: Call, params: FilePath) -> One[FileView]:
    """A watched file on the default branch, never from before an acknowledged push."""
    name, path = f"{params.owner}/{params.name}", params.path
    if path not in call.service.settings.watched_files:
        raise ApiError("not_found", "that path is not among HOOKSTATE_WATCHED_FILES")
    found = await call.store.read(files.current, call.factory, name, path)
    branch, text = found or await _read_again(call, name, path)
    if (version := branch.files[path]) and version.problem:
        raise ApiError("file_unreadable", f"{path} {version.problem}")
    return One(FileView(**asdict(file_summary(branch, path)), text=text))


async def _read_again(call: Call, name: str, path: str) -> CurrentFile:
    service = call.service
    repository = await call.store.read(repositories.find, call.factory, name)
    turn = _turns.setdefault((service, repository.id), asyncio.Lock())
    try:
        async with asyncio.timeout(DEADLINE_SECONDS), turn:
            if found := await call.store.read(files.current, call.factory, name, path):
                return found
            await require(call, repository.id, {"contents": "read"})
            await call.spend_github_request()
            assert service.github is not None
            for attempt in range(READS):
                await asyncio.sleep(attempt * REREAD_PAUSE_SECONDS)
                paths = service.settings.watched_files
                await read_now(call.store, service.github, repository.id, paths)
                if found := await call.store.read(files.current, call.factory, name, path):
                    return found
    except TimeoutError:
        raise ApiError("github_unavailable", "GitHub did not answer in time") from None
    raise ApiError("github_unavailable", "GitHub does not show the default branch's last push yet")
