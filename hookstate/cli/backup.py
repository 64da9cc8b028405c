"""`hookstate backup` and `hookstate restore`."""

from pathlib import Path

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.errors import Mistake
from hookstate.terminal import print_json, say
lazy from hookstate.settings import ensure_data_dir
lazy from store import backup as backups


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Overwrite FILE if it exists.")
@json_option
@with_store
async def backup(opened: Opened, file: Path, force: bool, as_json: bool) -> None:
    """Copy all stored state to FILE. Safe while servers run. Secrets are not included."""
    database = opened.settings.sqlite_path
    if file.exists() and database and file.samefile(database):
        raise Mistake(f"{file} is the database itself; name another file")
    if file.exists() and not force:
        raise Mistake(f"{file} exists; name another file, or give --force")
    try:
        await backups.back_up(opened.store, file)
    except OSError as error:
        raise Mistake(f"cannot write {file}: {error.strerror}") from None
    size = file.stat().st_size
    if as_json:
        print_json({"data": {"file": str(file), "bytes": size}})
    else:
        say(f"Wrote {file} ({size:,} bytes).")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace stored data, even under a running server.")
@json_option
@with_store
async def restore(opened: Opened, file: Path, force: bool, as_json: bool) -> None:
    """Replace all stored state with the backup in FILE.

    Keys revoked, switches turned off and links removed since the backup stay that way.
    """
    location = opened.store.backend.location
    if not force and await opened.store.backend.is_served():
        raise Mistake(f"a server is running on {location}; stop it first, or give --force")
    if not force and await opened.store.read(backups.holds_data):
        raise Mistake(f"{location} holds data, which restoring would replace; give --force")
    ensure_data_dir(opened.settings)
    try:
        withdrawn = await backups.restore(opened.store, file, scratch=opened.settings.data_dir)
    except OSError as error:
        raise Mistake(f"cannot restore {file}: {error.strerror}") from None
    if as_json:
        print_json({"data": {"file": str(file), "database": location, "withdrawn": withdrawn}})
    else:
        say(f"Restored {file} into {location}.")
        for each in withdrawn:
            say(f"  {each}")
