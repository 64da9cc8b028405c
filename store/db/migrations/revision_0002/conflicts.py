"""Revision 0002: conflicts."""

import sqlalchemy as sa
from alembic import op

from store.db.migrations.revision_0002.columns import INT64, flag


def upgrade() -> None:
    op.rename_table("base_branches", "branches")
    op.alter_column("pulls", "disputed_at", new_column_name="tied_at")
    for table in ("pulls", "triggers"):
        op.add_column(table, sa.Column("author", sa.String))
        op.add_column(table, sa.Column("merge", sa.Text))
    op.add_column("branches", sa.Column("previous_sha", sa.String))
    op.add_column(
        "branches", sa.Column("forced_revision", INT64, nullable=False, server_default="0")
    )
    for table, time in (
        ("pulls", "heard_at"),
        ("pulls", "check_scheduled_at"),
        ("branches", "pushed_at"),
    ):
        op.add_column(table, sa.Column(time, sa.Double, nullable=False, server_default="0"))
    for table, name in (
        ("pulls", "disputed"),
        ("pulls", "inherited"),
        ("pulls", "was_outrun"),
        ("branches", "is_head"),
    ):
        op.add_column(table, flag(name))
    op.create_table(
        "claims",
        sa.Column("repository_id", INT64, primary_key=True, autoincrement=False),
        sa.Column("number", INT64, primary_key=True, autoincrement=False),
        sa.Column("head_sha", sa.String, primary_key=True),
        sa.Column("factory", sa.String, nullable=False),
        sa.Column("holder", sa.String),
        sa.Column("claimed_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("attempt", INT64, nullable=False),
        sqlite_with_rowid=False,
    )

    # A belief now holds only GitHub's last answer. An undecided one starts over.
    op.execute(
        """UPDATE pulls SET belief = CASE WHEN mergeability != 'unknown'
        THEN '{"answer": "' || mergeability || '"}' END WHERE belief IS NOT NULL"""
    )
    # Live triggers keep their ids, and are due to be proved.
    op.execute("UPDATE pulls SET check_due_at = 1 WHERE trigger_id IS NOT NULL")
    # This comes before the changes to `work`, so it has the columns of 0001.
    with_triggers = "SELECT repository_id FROM triggers WHERE ended_at IS NULL"
    op.execute(f"DELETE FROM work WHERE kind = 'conflicts' AND subject IN ({with_triggers})")
    op.execute(
        f"""INSERT INTO work
        (kind, subject, installation_id, priority, due_at, rest_until, streak, failures)
        SELECT 'conflicts', id, installation_id, 0, 1, 0, 0, 0 FROM repositories
        WHERE installation_id IS NOT NULL AND id IN ({with_triggers})"""
    )
