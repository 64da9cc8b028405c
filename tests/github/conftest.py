import shutil
from contextlib import AsyncExitStack

import pytest

from reconcile.github.client import connect
from reconcile.github.limits import MinuteLimits
from store.database import open_store
from tests.support import networks


@pytest.fixture
async def connected(github, tmp_path, database_url, empty_sqlite):
    """Each call gives another replica's way to GitHub, on one database."""
    location = database_url or shutil.copytree(empty_sqlite, tmp_path / "shared") / "hookstate.db"
    async with AsyncExitStack() as stack:

        async def connected(url=github.url, clock=github.machine_time, limits=None, **options):
            store = await stack.enter_async_context(open_store(location, clock=clock))
            app = str(github.app_id), github.private_key
            connection = connect(url, *app, store, limits=limits or MinuteLimits(), **options)
            return await stack.enter_async_context(connection)

        yield connected


@pytest.fixture
async def api(connected):
    return await connected()


@pytest.fixture
async def network(github, monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    async with networks.network(github) as network:
        yield network
