"""Revision 0002: sessions of the status page that were signed out of."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.create_table(
        "ended_sessions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
