"""The schema of release 0.2.0."""

from store.db.migrations.steps import (
    collation,
    conflicts,
    files,
    page,
    protection,
    queue,
    quotas,
    tenants,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for step in (conflicts, files, protection, tenants, queue, quotas, page, collation):
        step.upgrade()
