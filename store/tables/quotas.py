"""What is left of GitHub's rate limits."""

from sqlmodel import Field

from store.db.records import Table, record


@record
class Quota(Table, table=True):
    __tablename__ = "quotas"

    installation_id: int = Field(primary_key=True)
    resource: str = Field(primary_key=True)
    limit: int = 0
    remaining: int = 0
    reset_at: float = 0
    blocked_until: float = 0
