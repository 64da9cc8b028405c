"""Revision 0002: conflicts."""

from alembic import op


def upgrade() -> None:
    op.alter_column("pulls", "disputed_at", new_column_name="tied_at")
