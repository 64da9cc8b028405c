"""Bring a database to the schema that this release uses, or say why not."""

import asyncio
import importlib
import pkgutil
from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config

from store import tables
from store.db.backend import Backend
from store.errors import Invalid, Unavailable

MIGRATIONS = Path(__file__).with_name("migrations")
# Read from the file names, so that a database in order costs no import of Alembic.
REVISIONS = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))

# A backup copies the tables that are defined, so all must be, whichever command runs.
for _module in pkgutil.iter_modules(tables.__path__):
    importlib.import_module(f"{tables.__name__}.{_module.name}")


async def prepare(backend: Backend, found: str | None, *, migrate: bool) -> None:
    if found == REVISIONS[-1]:
        return
    if found is not None and found not in REVISIONS:
        raise Invalid(
            f"{backend.location} has schema {found}, newer than this release's {REVISIONS[-1]}; "
            "upgrade hookstate"
        )
    if found is not None and not migrate:
        raise Invalid(
            f"{backend.location} has the older schema {found}; run `hookstate serve` to migrate it"
        )
    await asyncio.to_thread(_upgrade, backend)


def _upgrade(backend: Backend) -> None:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        with backend.engine().begin() as connection:
            # Under the write lock, whoever comes second finds nothing left to do.
            connection.exec_driver_sql(backend.write_lock)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except sa.exc.DBAPIError as error:
        cause = str(error.orig).splitlines()[0]
        raise Unavailable(f"cannot set up {backend.location}: {cause}") from error
