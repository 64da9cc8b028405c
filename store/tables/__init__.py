"""The tables, by concern. Times are Unix seconds; a `revision` is the ledger's serial at a change.

Changing a table needs a migration in `store/db/migrations/versions`; a test compares the two.
"""

from sqlalchemy import Index, text

# SQLite keeps such a table in its key's own tree: one page to write instead of two.
CLUSTERED = {"sqlite_with_rowid": False}
# The key in tables that hold a single row.
ONLY_ROW = 1


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)
