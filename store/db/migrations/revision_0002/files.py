"""Revision 0002: watched files."""

import sqlalchemy as sa
from alembic import op

from store.db.migrations.revision_0002.columns import INT64


def upgrade() -> None:
    op.create_table(
        "default_branches",
        sa.Column("repository_id", INT64, primary_key=True, autoincrement=False),
        sa.Column("name", sa.String),
        sa.Column("commit_sha", sa.String),
        sa.Column("files", sa.Text, nullable=False),
        sa.Column("checked_at", sa.Double, nullable=False),
        sa.Column("read_serial", INT64, nullable=False),
        sa.Column("revision", INT64, nullable=False),
        sa.Column("moved_at", sa.Double, nullable=False),
        sa.Column("announced_name", sa.String),
        sa.Column("recent_pushes", sa.Text, nullable=False),
    )
    op.create_table(
        "file_texts",
        sa.Column("repository_id", INT64, primary_key=True, autoincrement=False),
        sa.Column("path", sa.String, primary_key=True),
        sa.Column("text", sa.String, nullable=False),
    )
