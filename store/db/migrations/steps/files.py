"""Revision 0002: files."""


def upgrade() -> None:
    pass
