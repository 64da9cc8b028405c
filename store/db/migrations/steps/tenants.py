"""Revision 0002: tenants."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.add_column(
        "repositories", sa.Column("archived", sa.Boolean, nullable=False, server_default=sa.false())
    )
