"""Sessions of the status page."""

from sqlmodel import Field

from store.db.records import Table, record


@record
class EndedSession(Table, table=True):
    """A session that was signed out of, kept until its cookie would have expired anyway."""

    __tablename__ = "ended_sessions"

    id: str = Field(primary_key=True)
    expires_at: float
