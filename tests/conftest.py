import asyncio
import gc
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import pytest
import structlog

from fixtures.github import GitHub
from fixtures.postgres import create_database
from fixtures.process import app_settings
from store.database import open_store
from tests.support.forked import ForkedDeployment
from tests.support.harness import POSTGRES, new_database, serving

# structlog's default would spend a second on drawing each traceback with its locals.
structlog.configure(
    processors=[
        structlog.contextvars.merge_contextvars,
        structlog.dev.ConsoleRenderer(
            colors=False, exception_formatter=structlog.dev.plain_traceback
        ),
    ]
)


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "database_url" in item.fixturenames or item.get_closest_marker("postgres"):
            item.add_marker(pytest.mark.database)
        if item.get_closest_marker("postgres") and not POSTGRES:
            item.add_marker(pytest.mark.skip(reason="runs under `make test-postgres`"))
        if item.get_closest_marker("sqlite") and POSTGRES:
            item.add_marker(pytest.mark.skip(reason="concerns SQLite only"))


def pytest_collection_finish():
    # As the command does. Walking all that was imported would add seconds to the suite.
    gc.set_threshold(20_000)
    gc.freeze()


@pytest.fixture
async def github():
    async with GitHub(webhook_secret="a secret for tests") as github:
        yield github


@pytest.fixture
def database_url(request):
    """A service under test starts from a copy, which spares it the migrations."""
    if POSTGRES and "start" in request.fixturenames:
        return create_database(POSTGRES, f"TEMPLATE {request.getfixturevalue('empty_postgres')}")
    return new_database()


def migrate(location):
    async def create():
        async with open_store(location):
            pass

    with ThreadPoolExecutor(1) as own_loop:
        own_loop.submit(asyncio.run, create()).result()


@pytest.fixture(scope="session")
def empty_postgres():
    """The name of a database to copy."""
    migrate(url := new_database())
    return url.rpartition("/")[2]


@pytest.fixture(scope="session")
def empty_sqlite(tmp_path_factory):
    """A data folder to copy."""
    folder = tmp_path_factory.mktemp("empty")
    migrate(folder / "hookstate.db")
    return folder


@pytest.fixture
async def start(tmp_path, github, database_url, empty_sqlite):
    """Starts the service with the settings given, and waits for its first sweeps."""
    if database_url is None and not (tmp_path / "data").exists():
        shutil.copytree(empty_sqlite, tmp_path / "data")
    async with AsyncExitStack() as running:

        async def start(*, reconciling=True, **settings):
            hookstate = await running.enter_async_context(
                serving(
                    tmp_path, github, reconciling=reconciling, database_url=database_url, **settings
                )
            )
            if reconciling:
                await hookstate.swept()
            return hookstate

        yield start


@pytest.fixture
def repo(github):
    """acme/web, installed before hookstate ever ran."""
    with github.quietly():
        return github.install("acme").add_repository("web")


@pytest.fixture
async def hookstate(start, repo):
    return await start()


@pytest.fixture
def deployment(tmp_path, github, database_url):
    """The command, set up for the simulated GitHub."""
    return ForkedDeployment(tmp_path, **app_settings(github), DATABASE_URL=database_url)


@pytest.fixture
async def conflict(start, github, repo):
    """A running service with one live trigger, and resolving conflicts switched on."""
    github.unknown_reads = 0
    with github.quietly():
        pull = repo.open_pull(conflicting=True)
    hookstate = await start(settle_seconds=0)
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    [trigger] = await hookstate.triggers()
    return hookstate, pull, trigger
