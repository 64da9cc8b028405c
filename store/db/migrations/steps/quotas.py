"""Revision 0002: quotas."""


def upgrade() -> None:
    pass
