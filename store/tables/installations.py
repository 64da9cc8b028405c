"""The App, its installations and their repositories."""

from sqlalchemy import Index, String
from sqlmodel import Field

from store.db.records import JsonText, Table, record
from store.vocabulary import InstallationStatus, Permissions

# In place of an account's id: for an enterprise, whose ids are a series of their own, and where
# GitHub does not say.
NO_ACCOUNT = 0


@record
class App(Table, table=True):
    __tablename__ = "app"

    id: int = Field(primary_key=True)
    slug: str
    settings_url: str
    permissions: Permissions = Field(sa_type=JsonText)
    events: list[str] = Field(sa_type=JsonText)
    bot_id: int | None
    checked_at: float
    html_url: str | None = None


@record
class Installation(Table, table=True):
    __tablename__ = "installations"
    __table_args__ = (Index("installations_by_account", "account_id"),)

    id: int = Field(primary_key=True)
    account_id: int
    account: str
    status: InstallationStatus = Field(default="active", sa_type=String)
    # These three are None while only a repository's delivery has named the installation.
    app_id: int | None = None
    permissions: Permissions | None = Field(default=None, sa_type=JsonText)
    settings_url: str | None = None
    # Tokens minted under an earlier epoch may lack permissions, so no process uses them.
    token_epoch: int = 0
    revision: int = 0
    changed_at: float = 0
    checked_at: float | None = None
    last_error: str | None = None
    # A delivery has said that it is deleted. A 404 alone may be wrong, and a listing undoes it.
    deletion_is_final: bool = False
    # Until its repositories have been listed once, one that turns up may have been there long.
    is_listed: bool = False


@record
class Repository(Table, table=True):
    __tablename__ = "repositories"
    __table_args__ = (
        Index("repositories_by_name", "name_key", "id"),
        Index("repositories_by_installation", "installation_id"),
        Index("repositories_by_owner", "owner_id"),
    )

    id: int = Field(primary_key=True)
    node_id: str
    name: str
    name_key: str
    owner_id: int
    installation_id: int | None
    default_branch: str | None
    removed: bool = False
    archived: bool = False
    revision: int = 0
    changed_at: float = 0
    # The ledger's serial at the last transfer. Anything earlier was another account's.
    owned_since: int = 0
    former_owner_ids: list[int] | None = Field(default=None, sa_type=JsonText)
    # A read has shown it under another owner's name, which is a transfer or a renamed account.
    owner_in_doubt: bool = False

    def shares_owner_with(self, name: str) -> bool:
        """Whether `name`, an OWNER/REPO, is under the stored owner's login."""
        return name.lower().partition("/")[0] == self.name_key.partition("/")[0]
