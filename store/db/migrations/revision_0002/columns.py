"""Column types that several parts use."""

import sqlalchemy as sa

INT64 = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
