"""The watched files of each default branch."""

from msgspec import Struct
from sqlmodel import Field

from store.db.records import JsonText, Table, record


class FileVersion(Struct, frozen=True, array_like=True):
    blob_sha: str
    mode: int
    # Why it has no text, if it has none.
    problem: str | None = None


class Push(Struct, frozen=True, array_like=True):
    branch: str | None
    before: str | None
    after: str
    heard_at: float


@record
class DefaultBranch(Table, table=True):
    """The last read of a repository's watched files, and what deliveries have said since."""

    __tablename__ = "default_branches"

    repository_id: int = Field(primary_key=True)
    # Both None for an empty repository.
    name: str | None = None
    commit_sha: str | None = None
    # By path. None for a file that does not exist.
    files: dict[str, FileVersion | None] = Field(default={}, sa_type=JsonText)
    checked_at: float = 0
    # The ledger's serial when that read began.
    read_serial: int = 0

    # The ledger's serial, and the time, of the last delivery that moved or replaced the branch.
    revision: int = 0
    moved_at: float = 0
    announced_name: str | None = None
    recent_pushes: list[Push] = Field(default=[], sa_type=JsonText)


@record
class FileText(Table, table=True):
    """Kept apart, so that a push or a sweep rewrites no text."""

    __tablename__ = "file_texts"

    repository_id: int = Field(primary_key=True)
    path: str = Field(primary_key=True)
    text: str
