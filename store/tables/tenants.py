"""Who may ask, and about what."""

from sqlalchemy import Index
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.tables import CLUSTERED
from store.vocabulary import KeyPermission


@record
class Factory(Table, table=True):
    __tablename__ = "factories"

    name: str = Field(primary_key=True)
    resolve_conflicts: bool = False
    window_ends_at: float = 0
    window_requests: int = 0
    # Off by someone's choice rather than by default, so a restore must not turn it on.
    switched_off: bool = False


@record
class Link(Table, table=True):
    """An account or a repository of a factory. The name binds it once; then only the ids count."""

    __tablename__ = "links"
    __table_args__ = (
        Index("links_by_name", "name_key"),
        Index("links_by_target", "account_id", "repository_id", "factory", "is_control_plane"),
        Index("links_by_factory", "factory", "is_control_plane", "repository_id", "account_id"),
        CLUSTERED,
    )

    factory: str = Field(primary_key=True)
    # A control plane is bound like any link, but shows the factory nothing.
    is_control_plane: bool = Field(primary_key=True)
    name_key: str = Field(primary_key=True)
    name: str
    # None while unbound. For a repository, its owner at the time of binding.
    account_id: int | None = None
    repository_id: int | None = None
    # The ledger's serial when it began to wait for GitHub's word. None: stored names may bind it.
    waiting_serial: int | None = None
    # The repository has been transferred out of that account, and `name` is its last name there.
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
