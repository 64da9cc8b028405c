"""What is left of GitHub's rate limits."""

from msgspec import Struct
from sqlmodel import Field

from store.db.records import JsonText, Table, record

RESOURCES = ("core", "graphql")


class Spent(Struct, frozen=True, array_like=True):
    """Calls of one priority that count against the limits of a minute until `until`."""

    until: float
    priority: int
    requests: int
    seconds: float


@record
class Quota(Table, table=True):
    """One for each installation and resource, shared by every replica."""

    __tablename__ = "quotas"

    installation_id: int = Field(primary_key=True)
    resource: str = Field(primary_key=True)
    # The hour's figures, as GitHub last gave them.
    limit: int = 0
    remaining: int = 0
    reset_at: float = 0
    # GitHub's last demand to wait, and its words.
    blocked_until: float = 0
    blocked_at: float = 0
    blocked_because: str = ""
    last_minute: tuple[Spent, ...] = Field(default=(), sa_type=JsonText)


def untouched_quotas(installation_id: int) -> dict[str, Quota]:
    return {each: Quota(installation_id=installation_id, resource=each) for each in RESOURCES}
