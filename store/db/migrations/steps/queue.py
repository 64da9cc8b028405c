"""Revision 0002: queue."""

from alembic import op


def upgrade() -> None:
    op.alter_column("work", "rest_until", new_column_name="cooldown_until")
