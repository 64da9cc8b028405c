"""The first schema."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "app",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("slug", sa.String, nullable=False),
        sa.Column("settings_url", sa.String, nullable=False),
        sa.Column("permissions", sa.Text, nullable=False),
        sa.Column("events", sa.Text, nullable=False),
        sa.Column("bot_id", INT64),
        sa.Column("checked_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "base_branches",
        sa.Column("repository_id", INT64, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("pushed_sha", sa.String),
        sa.Column("revision", INT64, nullable=False),
        sa.PrimaryKeyConstraint("repository_id", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bundles",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("event", sa.String, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("route", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("action", sa.String),
        sa.Column("installation_id", INT64),
        sa.Column("repository_id", INT64),
        sa.Column("number", INT64),
        sa.Column("error", sa.String),
        sa.Column("bundle_id", INT64, nullable=False),
        sa.Column("payload_start", INT64, nullable=False),
        sa.Column("payload_end", INT64, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "deliveries_in_order", "deliveries", ["received_at", "repository_id", "number", "event"]
    )
    op.create_index(
        "failed_deliveries",
        "deliveries",
        ["received_at"],
        sqlite_where=sa.text("error IS NOT NULL"),
        postgresql_where=sa.text("error IS NOT NULL"),
    )
    op.create_table(
        "events",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("delivery_id", sa.String),
        sa.Column("data", sa.String, nullable=False),
        sa.Column("account_id", INT64),
        sa.Column("installation_id", INT64),
        sa.Column("repository_id", INT64),
        sa.Column("repository", sa.String),
        sa.Column("factory", sa.String),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("events_by_account", "events", ["account_id", "type", "id"])
    op.create_index("events_by_repository", "events", ["repository_id", "type", "id"])
    op.create_index("events_by_type", "events", ["type", "id"])
    op.create_table(
        "factories",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("resolve_conflicts", sa.Boolean, nullable=False),
        sa.Column("window_ends_at", sa.Double, nullable=False),
        sa.Column("window_requests", INT64, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "head_moves",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("earlier_id", INT64),
        sa.Column("repository_id", INT64, nullable=False),
        sa.Column("number", INT64, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("before", sa.String, nullable=False),
        sa.Column("after", sa.String, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("inferred", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "installations",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("account_id", INT64, nullable=False),
        sa.Column("account", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("app_id", INT64),
        sa.Column("permissions", sa.Text),
        sa.Column("settings_url", sa.String),
        sa.Column("token_epoch", INT64, nullable=False),
        sa.Column("revision", INT64, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("checked_at", sa.Double),
        sa.Column("last_error", sa.String),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("installations_by_account", "installations", ["account_id"])
    op.create_table(
        "jobs",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("succeeded_at", sa.Double),
        sa.Column("last_error", sa.String),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("factory", sa.String, nullable=False),
        sa.Column("permissions", sa.Text, nullable=False),
        sa.Column("hash", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("keys_by_hash", "keys", ["hash"], unique=True)
    op.create_table(
        "ledger",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("serial", INT64, nullable=False),
        sa.Column("last_event", INT64, nullable=False),
        sa.Column("pruned_through", INT64, nullable=False),
        sa.Column("skipped", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "links",
        sa.Column("factory", sa.String, nullable=False),
        sa.Column("name_key", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("account_id", INT64),
        sa.Column("repository_id", INT64),
        sa.PrimaryKeyConstraint("factory", "name_key"),
        sqlite_with_rowid=False,
    )
    op.create_index("links_by_account", "links", ["account_id", "factory"])
    op.create_index("links_by_name", "links", ["name_key"])
    op.create_index("links_by_repository", "links", ["repository_id", "factory"])
    op.create_table(
        "protections",
        sa.Column("repository_id", INT64, autoincrement=False, nullable=False),
        sa.Column("pull_request", sa.String, nullable=False),
        sa.Column("reason", sa.String, nullable=False),
        sa.Column("required_approvals", INT64),
        sa.Column("required_by", sa.Text, nullable=False),
        sa.Column("app_can_bypass", sa.Boolean),
        sa.Column("open_environments", sa.Text),
        sa.Column("checked_at", sa.Double),
        sa.Column("bypass_checked_at", sa.Double, nullable=False),
        sa.Column("environments_checked_at", sa.Double, nullable=False),
        sa.Column("last_error", sa.String),
        sa.PrimaryKeyConstraint("repository_id"),
    )
    op.create_table(
        "pulls",
        sa.Column("repository_id", INT64, nullable=False),
        sa.Column("number", INT64, nullable=False),
        sa.Column("node_id", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("head_ref", sa.String, nullable=False),
        sa.Column("head_sha", sa.String, nullable=False),
        sa.Column("base_ref", sa.String, nullable=False),
        sa.Column("from_fork", sa.Boolean, nullable=False),
        sa.Column("draft", sa.Boolean, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("revision", INT64, nullable=False),
        sa.Column("last_move_id", INT64),
        sa.Column("previous_head_sha", sa.String),
        sa.Column("head_moved_at", sa.Double, nullable=False),
        sa.Column("disputed_at", sa.Double, nullable=False),
        sa.Column("base_sha", sa.String),
        sa.Column("base_revision", INT64, nullable=False),
        sa.Column("mergeability", sa.String, nullable=False),
        sa.Column("belief", sa.Text),
        sa.Column("trigger_id", sa.String),
        sa.Column("check_due_at", sa.Double),
        sa.Column("checked_at", sa.Double),
        sa.Column("failures", INT64, nullable=False),
        sa.Column("last_error", sa.String),
        sa.PrimaryKeyConstraint("repository_id", "number"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "closed_pulls_due",
        "pulls",
        ["repository_id", "check_due_at"],
        sqlite_where=sa.text("state != 'open' AND check_due_at IS NOT NULL"),
        postgresql_where=sa.text("state != 'open' AND check_due_at IS NOT NULL"),
    )
    op.create_index("pulls_by_state", "pulls", ["repository_id", "state", "number"])
    op.create_table(
        "quotas",
        sa.Column("installation_id", INT64, nullable=False),
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("limit", INT64, nullable=False),
        sa.Column("remaining", INT64, nullable=False),
        sa.Column("reset_at", sa.Double, nullable=False),
        sa.Column("blocked_until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("installation_id", "resource"),
    )
    op.create_table(
        "repositories",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("node_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("name_key", sa.String, nullable=False),
        sa.Column("owner_id", INT64, nullable=False),
        sa.Column("installation_id", INT64),
        sa.Column("default_branch", sa.String),
        sa.Column("removed", sa.Boolean, nullable=False),
        sa.Column("revision", INT64, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("repositories_by_installation", "repositories", ["installation_id"])
    op.create_index("repositories_by_name", "repositories", ["name_key", "id"])
    op.create_index("repositories_by_owner", "repositories", ["owner_id"])
    op.create_table(
        "ruleset_uses",
        sa.Column("repository_id", INT64, nullable=False),
        sa.Column("ruleset_id", INT64, nullable=False),
        sa.PrimaryKeyConstraint("repository_id", "ruleset_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("ruleset_uses_by_ruleset", "ruleset_uses", ["ruleset_id"])
    op.create_table(
        "rulesets",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("enforcement", sa.String, nullable=False),
        sa.Column("repository_id", INT64),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("deleted", sa.Boolean, nullable=False),
        sa.Column("learned_from", sa.String, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "run_items",
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("subject", INT64, nullable=False),
        sa.Column("run_id", sa.String, nullable=False),
        sa.Column("serial", INT64, nullable=False),
        sa.PrimaryKeyConstraint("kind", "subject", "run_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("serial", INT64, nullable=False),
        sa.Column("job", sa.String, nullable=False),
        sa.Column("factory", sa.String, nullable=False),
        sa.Column("installation_id", INT64),
        sa.Column("repository", sa.String),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("total", INT64, nullable=False),
        sa.Column("done", INT64, nullable=False),
        sa.Column("failed", INT64, nullable=False),
        sa.Column("errors", sa.Text, nullable=False),
        sa.Column("waiting_until", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("runs_by_factory", "runs", ["factory", "serial"])
    op.create_index("runs_in_order", "runs", ["serial"])
    op.create_table(
        "triggers",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("serial", INT64, nullable=False),
        sa.Column("repository_id", INT64, nullable=False),
        sa.Column("installation_id", INT64, nullable=False),
        sa.Column("number", INT64, nullable=False),
        sa.Column("head_ref", sa.String, nullable=False),
        sa.Column("head_sha", sa.String, nullable=False),
        sa.Column("base_ref", sa.String, nullable=False),
        sa.Column("base_sha", sa.String),
        sa.Column("from_fork", sa.Boolean, nullable=False),
        sa.Column("draft", sa.Boolean, nullable=False),
        sa.Column("detected_at", sa.Double, nullable=False),
        sa.Column("checked_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("end_reason", sa.String),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "live_triggers",
        "triggers",
        ["serial"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "one_live_trigger",
        "triggers",
        ["repository_id", "number"],
        unique=True,
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "triggers_by_repository", "triggers", ["repository_id", "serial", "number", "ended_at"]
    )
    op.create_index("triggers_in_order", "triggers", ["serial"], unique=True)
    op.create_table(
        "watermark",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("delivered_at", sa.Double, nullable=False),
        sa.Column("caught_up_at", sa.Double, nullable=False),
        sa.Column("gap_found_at", sa.Double),
        sa.Column("passes_held_up", INT64, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "work",
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("subject", INT64, nullable=False),
        sa.Column("installation_id", INT64, nullable=False),
        sa.Column("priority", INT64, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("lease", sa.String),
        sa.Column("again_at", sa.Double),
        sa.Column("rest_until", sa.Double, nullable=False),
        sa.Column("streak", INT64, nullable=False),
        sa.Column("failures", INT64, nullable=False),
        sa.Column("last_error", sa.String),
        sa.PrimaryKeyConstraint("kind", "subject"),
        sqlite_with_rowid=False,
    )
    op.create_index("work_by_turn", "work", ["priority", "due_at"])

    # The feed starts at the clock, so a cursor from another database is never taken for ours.
    start = time.time_ns() // 1000
    op.execute(f"INSERT INTO ledger VALUES (1, 0, {start}, {start}, '[]')")
    op.execute("INSERT INTO factories VALUES ('default', false, 0, 0)")
