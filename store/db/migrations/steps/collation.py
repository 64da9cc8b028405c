"""Revision 0002: names sort by their bytes on PostgreSQL, as in SQLite and in Python."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    # Pages of these are merged in Python. In a database's own language order, that loses rows.
    if op.get_context().dialect.name == "postgresql":
        for table in ("links", "repositories"):
            op.alter_column(table, "name_key", type_=sa.String(collation="C"))
