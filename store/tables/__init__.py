"""The tables, by concern. Times are Unix seconds; a `revision` is the ledger's serial at a change.

Changing a table needs a migration in `store/db/migrations/versions`; a test compares the two.
"""

from sqlalchemy import Index, text

from store.db.records import JsonText as JsonText
from store.db.records import Table as Table
from store.db.records import record as record
from store.vocabulary import DeliveryRoute as DeliveryRoute
from store.vocabulary import DeliveryStatus as DeliveryStatus
from store.vocabulary import EndReason as EndReason
from store.vocabulary import EventType as EventType
from store.vocabulary import InstallationStatus as InstallationStatus
from store.vocabulary import JobName as JobName
from store.vocabulary import KeyPermission as KeyPermission
from store.vocabulary import Mergeability as Mergeability
from store.vocabulary import Permissions as Permissions
from store.vocabulary import PullState as PullState
from store.vocabulary import Requirement as Requirement
from store.vocabulary import RequirementReason as RequirementReason
from store.vocabulary import RunStatus as RunStatus
from store.vocabulary import Source as Source
from store.vocabulary import WorkKind as WorkKind

# SQLite keeps such a table in its key's own tree: one page to write instead of two.
CLUSTERED = {"sqlite_with_rowid": False}
# The key in tables that hold a single row.
ONLY_ROW = 1


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    condition = text(where)
    return Index(name, *columns, unique=unique, sqlite_where=condition, postgresql_where=condition)
