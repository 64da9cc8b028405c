"""The migrations and the tables describe one schema."""

import asyncio

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel


async def test_the_migrations_build_the_schema_that_the_tables_describe(start):
    backend = (await start(reconciling=False)).store.backend

    def compare():
        with backend.engine().connect() as connection:
            context = MigrationContext.configure(connection, opts={"compare_type": _types_differ})
            return compare_metadata(context, SQLModel.metadata), _overlooked(connection)

    changes, overlooked = await asyncio.to_thread(compare)

    assert changes == []
    assert overlooked == {
        table.name: (
            table.primary_key.columns.keys(),
            {each.name for each in table.indexes if _is_partial(each.dialect_kwargs)},
        )
        for table in SQLModel.metadata.sorted_tables
    }


def _types_differ(context, migrated, described, migrated_type, described_type):
    """FLOAT with no precision is DOUBLE on both databases. None leaves the rest to Alembic."""
    is_double = type(described_type) is sa.Float and isinstance(migrated_type, sa.Double)
    return False if is_double else None


def _overlooked(connection):
    """Primary keys, and which indexes are partial: Alembic compares neither."""
    schema = sa.inspect(connection)
    return {
        name: (
            schema.get_pk_constraint(name)["constrained_columns"],
            {
                each["name"]
                for each in schema.get_indexes(name)
                if _is_partial(each.get("dialect_options", {}))
            },
        )
        for name in set(schema.get_table_names()) - {"alembic_version"}
    }


def _is_partial(options):
    return any(options.get(f"{name}_where") is not None for name in ("sqlite", "postgresql"))
