"""Revision 0002: protection."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from store.db.migrations.revision_0002.columns import INT64, flag


def upgrade() -> None:
    names = _keep_rulesets_by_account()
    op.add_column("ruleset_uses", flag("requires_pull_request"))
    for column in (
        sa.Column("rulesets", sa.Text, nullable=False, server_default="[]"),
        sa.Column("confirmed_at", sa.Double, nullable=False, server_default="0"),
        sa.Column("environments", sa.Text, nullable=False, server_default="{}"),
        flag("environments_unread"),
        sa.Column("revision", INT64, nullable=False, server_default="0"),
        sa.Column("read_serial", INT64, nullable=False, server_default="0"),
        sa.Column("doubted_serial", INT64, nullable=False, server_default="0"),
        sa.Column("doubted_by", sa.Text),
    ):
        op.add_column("protections", column)
    op.execute("UPDATE protections SET revision = 1, read_serial = 1 WHERE checked_at IS NOT NULL")
    _name_requiring_rulesets(names)
    for name in ("required_by", "bypass_checked_at", "environments_checked_at"):
        op.drop_column("protections", name)


def _rows(query: str) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query)))


def _keep_rulesets_by_account() -> dict[int, str]:
    """Returns each ruleset's name."""
    by_account = op.create_table(
        "account_rulesets",
        sa.Column("id", INT64, autoincrement=False, nullable=False),
        sa.Column("account_id", INT64, autoincrement=False, nullable=False),
        sa.Column("repository_id", INT64),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("learned_from", sa.String, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("changed_by", sa.Text),
        sa.Column("app_can_bypass", sa.Boolean),
        sa.Column("checked_at", sa.Double, nullable=False),
        sa.Column("revision", INT64, nullable=False),
        sa.Column("announced_serial", INT64, nullable=False),
        sa.PrimaryKeyConstraint("id", "account_id"),
        sqlite_with_rowid=False,
    )
    accounts, rulesets = _accounts_of_rulesets(), _rows("SELECT * FROM rulesets")
    op.bulk_insert(
        by_account,
        [
            {
                "id": each.id,
                "account_id": accounts.get(each.id, 0),
                "repository_id": each.repository_id,
                "settings": json.dumps({"name": each.name, "enforcement": each.enforcement}),
                "state": "deleted" if each.deleted else "present",
                "updated_at": each.updated_at,
                "learned_from": each.learned_from,
                "changed_at": each.changed_at,
                "checked_at": 0,
                "revision": 0,
                "announced_serial": 0,
            }
            for each in rulesets
        ],
    )
    op.drop_table("rulesets")
    return {each.id: each.name for each in rulesets}


def _accounts_of_rulesets() -> dict[int, int]:
    """Each source below is surer than the one before, and so overrides it."""
    reached = _rows(
        "SELECT ruleset_id, owner_id FROM ruleset_uses JOIN repositories ON id = repository_id"
        " GROUP BY ruleset_id, owner_id ORDER BY count(*)"
    )
    # A repository that has just been transferred may still be listed under its former rulesets.
    events = _rows(
        "SELECT data, account_id FROM events"
        " WHERE type IN ('ruleset.created', 'ruleset.edited', 'ruleset.deleted')"
        " AND account_id IS NOT NULL ORDER BY id"
    )
    own = _rows(
        "SELECT rulesets.id, owner_id FROM rulesets"
        " JOIN repositories ON repositories.id = repository_id"
    )
    told = [(json.loads(data)["id"], account_id) for data, account_id in events]
    return dict([*reached, *told, *own])


def _name_requiring_rulesets(names: dict[int, str]) -> None:
    """Only the strictest ruleset's approvals were stored. The next sweep tells each one's."""
    protections, uses = [], []
    for repository_id, required_by, approvals in _rows(
        "SELECT repository_id, required_by, required_approvals FROM protections"
        " WHERE reason = 'ruleset'"
    ):
        ids = sorted(map(int, json.loads(required_by)))
        named = [
            {"id": id, "name": names.get(id, ""), "requiredApprovals": approvals} for id in ids
        ]
        protections.append({"repository": repository_id, "rulesets": json.dumps(named)})
        uses += [{"repository": repository_id, "ruleset": id} for id in ids]
    if uses:
        op.get_bind().execute(
            sa.text(
                "UPDATE protections SET rulesets = :rulesets WHERE repository_id = :repository"
            ),
            protections,
        )
        op.get_bind().execute(
            sa.text(
                "UPDATE ruleset_uses SET requires_pull_request = TRUE"
                " WHERE repository_id = :repository AND ruleset_id = :ruleset"
            ),
            uses,
        )
