"""Revision 0002: quotas."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    for name, kind, default in (
        ("blocked_at", sa.Double(), "0"),
        ("blocked_because", sa.String(), ""),
        ("last_minute", sa.Text(), "[]"),
    ):
        op.add_column("quotas", sa.Column(name, kind, nullable=False, server_default=default))
