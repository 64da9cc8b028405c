"""The schema of release 0.2.0."""

from store.db.migrations.revision_0002 import (
    collation,
    conflicts,
    files,
    protection,
    queue,
    quotas,
    sessions,
    tenants,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Conflicts come first, as they fill `work` as 0001 had it and add what tenants then sets.
    # Collation comes last, after tenants has made `links` anew.
    for part in (conflicts, files, protection, tenants, queue, quotas, sessions, collation):
        part.upgrade()
