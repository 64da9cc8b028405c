"""A backup is a SQLite database, whichever database it was taken from or goes back to."""

import asyncio
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from store.database import Store, open_store
from store.db.backend import Session
from store.db.reader import Reader
from store.db.records import LAYOUTS, Row, table
from store.db.sql import param
from store.db.sqlite import SqliteSession
from store.db.transaction import Transaction
from store.disk import sync_folder
from store.errors import Invalid, Unavailable
from store.tables import ONLY_ROW
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Ledger
from store.tables.installations import Installation, Repository
from store.tables.tenants import Factory, Key
from store.tenants.withdrawals import Withdrawals

ROWS_IN_A_BATCH, BUNDLES_IN_A_BATCH = 1000, 50


async def back_up(store: Store, file: Path) -> None:
    """Write one moment of the store to `file`, which appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".hookstate-") as folder:
        draft = Path(folder, "backup.db")
        async with open_store(draft):
            pass
        await store.scan(_copy_out, draft)
        draft.replace(file)
    sync_folder(file.parent)


async def restore(store: Store, file: Path, scratch: Path) -> list[str]:
    """Replace all stored state in one transaction. An older backup is migrated, in a copy.

    Returns what stays withdrawn from tenants, though the backup grants it.
    """
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".hookstate-") as folder:
        copy = Path(folder, "restore.db")
        await asyncio.to_thread(shutil.copyfile, file, copy)
        _check(copy, shown_as=file)
        async with open_store(copy, migrate=True):
            pass
        return await store.write(_copy_in, copy)


def holds_data(db: Reader) -> bool:
    tables = [table(kind) for kind in (Delivery, Installation, Repository, Key)]
    has_rows = any(db.rows(sa.select(*each.primary_key).limit(1)) for each in tables)
    return has_rows or len(db.rows(sa.select(table(Factory)))) > 1


def _check(copy: Path, shown_as: Path) -> None:
    try:
        with closing(sqlite3.connect(copy)) as connection:
            is_sound = connection.execute("PRAGMA quick_check").fetchall() == [("ok",)]
            is_ours = connection.execute("SELECT count(*) FROM ledger").fetchone() == (1,)
    except sqlite3.DatabaseError as error:
        raise Invalid(f"{shown_as} is not a whole hookstate backup: {error}") from error
    if not (is_sound and is_ours):
        raise Invalid(f"{shown_as} is damaged; use another backup")


def _copy_out(db: Reader, draft: Path) -> None:
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection, db.snapshot():
            # One plain file, which opens from read-only media too.
            connection.execute("PRAGMA journal_mode = DELETE")
            # Room for the pages that the indexes grow at.
            connection.execute("PRAGMA cache_size = -64000")
            target = SqliteSession(connection)
            target.begin_write()
            _replace_all(db, target)
            target.commit()
    except sqlite3.OperationalError as error:
        raise Unavailable(f"cannot write the backup: {error}") from error


def _copy_in(tx: Transaction, copy: Path) -> list[str]:
    serial, withdrawals = tx.ledger.serial, Withdrawals(Reader(tx.session, tx.now))
    with closing(sqlite3.connect(copy)) as connection:
        source = Reader(SqliteSession(connection), tx.now)
        _replace_all(source, tx.session)
        tx.ledger = source.one(Ledger, ONLY_ROW)
    # A running server's reads carry serials, which must stay in the past.
    tx.ledger.serial = max(tx.ledger.serial, serial)
    return withdrawals.apply(tx)


def _replace_all(source: Reader, target: Session) -> None:
    for layout in LAYOUTS.values():
        Reader(target, source.now).rows(sa.delete(layout.table))
        for rows in _batches(source, layout.table):
            target.insert(layout.table, rows)


def _batches(db: Reader, of: sa.Table) -> Iterator[list[Row]]:
    key = list(of.primary_key)
    size = BUNDLES_IN_A_BATCH if of is table(Bundle) else ROWS_IN_A_BATCH
    first = sa.select(of).order_by(*key).limit(size)
    following = first.where(sa.tuple_(*key) > sa.tuple_(*(param(column.name) for column in key)))
    rows = db.rows(first)
    while rows:
        yield rows
        last = dict(zip(of.columns.keys(), rows[-1], strict=True))
        rows = db.rows(following, **{column.name: last[column.name] for column in key})
