"""What a server has stored, read from its database rather than taken on its word."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks.report import Row
from benchmarks.wrk import Player

# A SQLite file or a PostgreSQL URL.
Database = Path | str


def column(database: Database, sql: str) -> list[Any]:
    if isinstance(database, Path):
        connection = sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)
    else:
        connection = psycopg.connect(database)
    with closing(connection):
        return [row[0] for row in connection.execute(sql)]


def tidy_up(postgres: str) -> None:
    """What autovacuum would do within a minute of a restore."""
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")


def count(database: Database, rows: str) -> int:
    return column(database, f"SELECT count(*) FROM {rows}")[0]


def size_in_bytes(database: Database) -> int:
    """Tables and indexes. The write-ahead log is left out, as it does not grow with them."""
    if isinstance(database, Path):
        return column(database, "PRAGMA page_count")[0] * column(database, "PRAGMA page_size")[0]
    return column(database, "SELECT pg_database_size(current_database())")[0]


class Audit(NamedTuple):
    sent: int
    acknowledged: int
    stored: int
    head_moves: int | None

    @property
    def is_clean(self) -> bool:
        # A delivery that is overtaken by the next for its pull request announces no move.
        all_moved = self.head_moves is None or 0.99 <= self.head_moves / self.sent <= 1.01
        return self.sent == self.acknowledged == self.stored and all_moved

    def __str__(self) -> str:
        moves = "" if self.head_moves is None else f", {self.head_moves:,} head moves"
        return (
            f"{self.sent:,} sent, {self.acknowledged:,} acknowledged, {self.stored:,} stored{moves}"
        )


def audit(database: Database, players: Sequence[Player], moves: str | None) -> Audit:
    """Looks for each delivery by its id. `moves` names the rows that count as head moves."""
    sent = {guid for player in players for guid in player.tape.guids[: player.sent]}
    found = sent.intersection(column(database, "SELECT id FROM deliveries"))
    acknowledged = sum(player.acknowledged for player in players)
    return Audit(len(sent), acknowledged, len(found), count(database, moves) if moves else None)


def moves_announced(after_event: int = 0) -> str:
    """hookstate also files a late delivery's move, so only its events prove a change of state."""
    return f"events WHERE type = 'pull_request.head_moved' AND id > {after_event}"


def audit_row(what: str, audits: dict[str, Audit]) -> Row:
    return Row(
        f"{what}: deliveries found afterwards, by id",
        "All acknowledged and stored",
        "; ".join(f"{name}: {each}" for name, each in audits.items()),
        all(each.is_clean for each in audits.values()),
    )
