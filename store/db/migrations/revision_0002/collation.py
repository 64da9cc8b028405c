"""Revision 0002: names sort by their bytes on PostgreSQL, as in SQLite and in Python."""

import sqlalchemy as sa
from alembic import op

NAMES = {
    "factories": ["name"],
    "installations": ["account"],
    "links": ["factory", "name", "name_key"],
    "repositories": ["name", "name_key"],
}


def upgrade() -> None:
    # Pages of these are merged in Python. In a database's own language order, that loses rows.
    if op.get_context().dialect.name == "postgresql":
        for table, columns in NAMES.items():
            for column in columns:
                op.alter_column(table, column, type_=sa.String(collation="C"))
