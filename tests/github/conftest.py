import shutil
from contextlib import AsyncExitStack

import pytest

from reconcile.github.client import connect
from reconcile.github.limits import MinuteLimits
from store.database import open_store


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
