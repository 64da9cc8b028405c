"""Revision 0002: queue."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from store.db.migrations.revision_0002.columns import INT64, flag


def upgrade() -> None:
    op.alter_column("work", "rest_until", new_column_name="cooldown_until")
    # The protection job now reads these itself. A run that waited for them waits for that job.
    gone = "kind IN ('bypass', 'environments')"
    op.execute(
        "INSERT INTO work (kind, subject, installation_id, priority, due_at, cooldown_until,"
        " streak, failures) SELECT 'protection', subject, min(installation_id), 2, 0, 0, 0, 0"
        f" FROM work WHERE {gone} GROUP BY subject ON CONFLICT DO NOTHING"
    )
    op.execute(
        "INSERT INTO run_items SELECT 'protection', subject, run_id, min(serial)"
        f" FROM run_items WHERE {gone} GROUP BY subject, run_id ON CONFLICT DO NOTHING"
    )
    for queued in ("work", "run_items"):
        op.execute(f"DELETE FROM {queued} WHERE {gone}")
    op.execute(
        "UPDATE runs SET total = done + failed + waiting.items"
        " FROM (SELECT run_id, count(*) AS items FROM run_items GROUP BY run_id) AS waiting"
        " WHERE waiting.run_id = runs.id"
    )
    op.execute("UPDATE work SET priority = 2 WHERE priority > 2")
    op.drop_column("work", "last_error")
    op.add_column("work", _zero("scheduled_at"))
    # This way a due time that was stored under a wrong clock is mended too.
    op.execute("UPDATE work SET scheduled_at = due_at")
    op.drop_index("work_by_turn", "work")
    op.create_index("work_by_turn", "work", ["priority", "due_at", "installation_id"])
    op.create_index(
        "sweeps_by_lane",
        "work",
        ["installation_id", "priority", "kind", "due_at", "scheduled_at"],
        sqlite_where=sa.text("priority >= 2"),
        postgresql_where=sa.text("priority >= 2"),
    )
    op.add_column("runs", flag("is_fanning_out"))
    op.add_column("jobs", sa.Column("complete_as_of", sa.Double))
    op.execute("UPDATE jobs SET complete_as_of = finished_at")
    op.add_column("jobs", sa.Column("run_id", sa.String))
    op.add_column("jobs", _zero("advanced_at"))
    op.add_column("watermark", _zero("complete_before"))
    op.execute("UPDATE watermark SET complete_before = delivered_at - 60")
    op.create_table(
        "fan_outs",
        sa.Column("step", sa.String, primary_key=True),
        sa.Column("installation_id", INT64, primary_key=True),
        sa.Column("argument", sa.String, primary_key=True),
        sa.Column("factory", sa.String, nullable=False),
        sa.Column("cause", sa.String, nullable=False),
        sa.Column("after", INT64, nullable=False),
        sa.Column("again", sa.Boolean, nullable=False),
    )
    op.create_table(
        "pruning",
        sa.Column("id", INT64, primary_key=True, autoincrement=False),
        sa.Column("pruned_before", sa.Double, nullable=False),
        sa.Column("trusted_time", sa.Double),
    )
    op.create_table(
        "failures",
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("subject", INT64, primary_key=True),
        sa.Column("job", sa.String, nullable=False),
        sa.Column("installation_id", INT64, nullable=False),
        sa.Column("repository_id", INT64),
        sa.Column("cause", sa.String, nullable=False),
        sa.Column("error", sa.String, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("failed_at", sa.Double, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("failures_by_job", "failures", ["job", "cause", "since"])
    op.create_table(
        "holdups",
        sa.Column("installation_id", INT64, primary_key=True),
        sa.Column("cause", sa.String, primary_key=True),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
    )


def _zero(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Double, nullable=False, server_default="0")
