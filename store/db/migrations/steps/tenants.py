"""Revision 0002: tenants."""

import sqlalchemy as sa
from alembic import op

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("app", sa.Column("html_url", sa.String))
    op.add_column("repositories", _flag("archived"))
    op.add_column(
        "repositories", sa.Column("owned_since", INT64, nullable=False, server_default="0")
    )
    op.add_column("events", sa.Column("actor_login", sa.String))
    op.add_column("events", sa.Column("actor_id", INT64))
    op.add_column("events", _flag("initial"))
    op.add_column("links", _flag("lapsed"))
    op.add_column("keys", sa.Column("expires_at", sa.Double))
    op.add_column("keys", sa.Column("last_used_at", sa.Double))


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
