"""Revision 0002: tenants. Links and history are cut at the transfers that 0001 let them cross."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from store.db.migrations.revision_0002.columns import INT64, flag


def upgrade() -> None:
    _add_columns()
    _rebuild_links()
    op.execute("UPDATE installations SET is_listed = EXISTS (SELECT 1 FROM app)")
    op.execute("UPDATE ledger SET app_id = (SELECT max(id) FROM app)")
    op.execute(
        "UPDATE factories SET switched_off = NOT resolve_conflicts "
        "WHERE EXISTS (SELECT 1 FROM keys)"
    )
    _part_enterprises_from_accounts()
    _disown_deleted_factories()
    _cut_at_transfers()
    op.execute(
        "UPDATE links SET waiting_serial = 1 "
        "WHERE account_id IS NULL AND EXISTS (SELECT 1 FROM app)"
    )


def _add_columns() -> None:
    columns: dict[str, list[sa.Column[Any]]] = {
        "app": [sa.Column("html_url", sa.String)],
        "installations": [flag("deletion_is_final"), flag("is_listed")],
        "repositories": [
            flag("archived"),
            sa.Column("owned_since", INT64, nullable=False, server_default="0"),
            sa.Column("former_owner_ids", sa.Text),
            flag("owner_in_doubt"),
        ],
        "ledger": [sa.Column("app_id", INT64)],
        "events": [
            sa.Column("actor_login", sa.String),
            sa.Column("actor_id", INT64),
            flag("initial"),
        ],
        "factories": [flag("switched_off")],
        "keys": [sa.Column("expires_at", sa.Double), sa.Column("last_used_at", sa.Double)],
    }
    for table, added in columns.items():
        for column in added:
            op.add_column(table, column)
    op.drop_index("events_by_repository")
    op.create_index("events_by_repository", "events", ["repository_id", "type", "id", "account_id"])


def _rebuild_links() -> None:
    """A link to a repository gains the account that owns it; `_lapse_links` corrects that."""
    op.execute("CREATE TABLE old_links AS SELECT * FROM links")
    op.drop_table("links")
    op.create_table(
        "links",
        sa.Column("factory", sa.String, nullable=False),
        flag("is_control_plane"),
        sa.Column("name_key", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("account_id", INT64),
        sa.Column("repository_id", INT64),
        sa.Column("waiting_serial", INT64),
        flag("lapsed"),
        sa.PrimaryKeyConstraint("factory", "is_control_plane", "name_key"),
        sqlite_with_rowid=False,
    )
    op.execute(
        """INSERT INTO links (factory, name_key, name, account_id, repository_id)
        SELECT factory, l.name_key, l.name, coalesce(r.owner_id, account_id), repository_id
        FROM old_links l LEFT JOIN repositories r ON r.id = l.repository_id"""
    )
    op.drop_table("old_links")
    op.create_index("links_by_name", "links", ["name_key"])
    op.create_index(
        "links_by_target", "links", ["account_id", "repository_id", "factory", "is_control_plane"]
    )
    op.create_index(
        "links_by_factory", "links", ["factory", "is_control_plane", "repository_id", "account_id"]
    )


def _part_enterprises_from_accounts() -> None:
    enterprises = _run(
        "SELECT id, account_id, lower(account) FROM installations "
        "WHERE settings_url LIKE '%/enterprises/%/settings/installations/%'"
    )
    for installation, account, slug in enterprises:
        _run("UPDATE installations SET account_id = 0 WHERE id = :id", id=installation)
        _run(
            "UPDATE events SET account_id = 0 "
            "WHERE account_id = :account AND installation_id = :id",
            account=account,
            id=installation,
        )
        _run(
            """UPDATE links SET account_id = (
                SELECT max(account_id) FROM installations
                WHERE lower(account) = :slug AND account_id != 0 AND status != 'deleted'
            ) WHERE account_id = :account AND name_key = :slug""",
            account=account,
            slug=slug,
        )


def _disown_deleted_factories() -> None:
    """The event of a factory's deletion is the one whose `after` is null."""
    deletions = _run(
        "SELECT factory, max(id), max(at) FROM events "
        "WHERE type = 'factory.changed' AND data LIKE :ending GROUP BY factory",
        ending='%"after":null}',
    )
    for factory, event, at in deletions:
        _run(
            "UPDATE events SET factory = NULL "
            "WHERE type = 'factory.changed' AND factory = :factory AND id <= :event",
            factory=factory,
            event=event,
        )
        _run(
            "UPDATE keys SET factory = factory || ' (deleted)' "
            "WHERE factory = :factory AND revoked_at <= :at",
            factory=factory,
            at=at,
        )


def _cut_at_transfers() -> None:
    departures = _run(
        """SELECT e.repository_id, e.account_id, e.at
        FROM events e JOIN repositories r ON r.id = e.repository_id
        WHERE e.type = 'repository.removed' AND e.account_id != r.owner_id ORDER BY e.id"""
    )
    former: dict[int, set[int]] = {}
    for repository, account, at in departures:
        former.setdefault(repository, set()).add(account)
        _hide_history(repository, before=at)
    for repository, accounts in former.items():
        _run(
            "UPDATE repositories SET former_owner_ids = :ids WHERE id = :id",
            ids=str(sorted(accounts)),
            id=repository,
        )
        _hide_renames_across_owners(repository)
    _lapse_links()


def _hide_history(repository: int, before: float) -> None:
    """Events have no serial, but a bundle's id is the serial of its commit."""
    [(serial,)] = _run(
        """SELECT coalesce(max(serial), 0) FROM (
            SELECT serial FROM triggers WHERE repository_id = :id AND ended_at <= :at
            UNION ALL SELECT max(id) FROM bundles WHERE at <= :at
        ) AS history""",
        id=repository,
        at=before,
    )
    _run(
        "UPDATE repositories SET owned_since = :serial WHERE id = :id", serial=serial, id=repository
    )
    _run(
        "UPDATE pulls SET inherited = true "
        "WHERE repository_id = :id AND state != 'open' "
        "AND (revision <= :serial OR updated_at <= :at)",
        id=repository,
        serial=serial,
        at=before,
    )


def _hide_renames_across_owners(repository: int) -> None:
    """A transfer wrote a rename, with the old owner's name in it, just before its `added`."""
    _run(
        """UPDATE events SET account_id = NULL
        WHERE repository_id = :id AND type = 'repository.renamed' AND account_id != (
            SELECT e.account_id FROM events e
            WHERE e.repository_id = :id AND e.id < events.id AND e.account_id IS NOT NULL
            ORDER BY e.id DESC LIMIT 1
        )""",
        id=repository,
    )


def _lapse_links() -> None:
    """A link was made in the account that its name begins with. Where that is not the present
    owner's name, the account has either been renamed or lost the repository."""
    moved = _run(
        """SELECT l.factory, l.name_key, r.id, r.owner_id, r.name_key
        FROM links l JOIN repositories r ON r.id = l.repository_id WHERE l.name_key != r.name_key"""
    )
    for factory, name, repository, owner, present_name in moved:
        login = name.partition("/")[0]
        if login != present_name.partition("/")[0]:
            account = _account_named(login, repository)
            if account != owner:
                _run(
                    "UPDATE links SET account_id = :account, lapsed = true "
                    "WHERE factory = :factory AND name_key = :name",
                    account=account,
                    factory=factory,
                    name=name,
                )


def _account_named(login: str, repository: int) -> int:
    """-1, which is no account's id, if nothing is left to tell: the link then lapses for good."""
    found = _run(
        "SELECT account_id FROM events WHERE repository_id = :id "
        "AND lower(substr(repository, 1, :length)) = :prefix ORDER BY id LIMIT 1",
        id=repository,
        prefix=f"{login}/",
        length=len(login) + 1,
    ) or _run("SELECT account_id FROM installations WHERE lower(account) = :login", login=login)
    return found[0][0] if found and found[0][0] else -1


def _run(sql: str, **parameters: Any) -> list[Any]:
    result = op.get_bind().execute(sa.text(sql), parameters)
    return list(result) if result.returns_rows else []
