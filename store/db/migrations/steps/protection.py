"""Revision 0002: protection."""


def upgrade() -> None:
    pass
