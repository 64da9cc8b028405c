"""Revision 0002: page."""


def upgrade() -> None:
    pass
