"""Who may ask, and about what."""

from sqlalchemy import Index
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED
from store.vocabulary import (
    KeyPermission,
)


@record
class Factory(Table, table=True):
    __tablename__ = "factories"

    name: str = Field(primary_key=True)
    resolve_conflicts: bool = False
    window_ends_at: float = 0
    window_requests: int = 0


@record
class Link(Table, table=True):
    """An account or a repository of a factory. The name binds it once; then only the id counts."""

    __tablename__ = "links"
    __table_args__ = (
        Index("links_by_name", "name_key"),
        Index("links_by_account", "account_id", "factory"),
        Index("links_by_repository", "repository_id", "factory"),
        CLUSTERED,
    )

    factory: str = Field(primary_key=True)
    name_key: str = Field(primary_key=True)
    name: str
    account_id: int | None = None
    repository_id: int | None = None
    # The repository has been transferred out of the account that it was linked in.
    lapsed: bool = False


@record
class Key(Table, table=True):
    __tablename__ = "keys"
    __table_args__ = (Index("keys_by_hash", "hash", unique=True),)

    id: str = Field(primary_key=True)
    name: str
    factory: str
    permissions: list[KeyPermission] = Field(sa_type=JsonText)
    hash: str
    created_at: float
    revoked_at: float | None = None
    expires_at: float | None = None
    last_used_at: float | None = None
