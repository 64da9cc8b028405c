"""Facts about a default branch and its watched files."""

from store.facts import Fact
from store.tables.files import FileVersion


class DefaultBranchMoved(Fact, frozen=True):
    """It was pushed to, or it has just become the default."""

    repository_id: int
    branch: str | None
    # For a push: its tip before and after.
    push: tuple[str | None, str] | None = None


class FilesRead(Fact, frozen=True):
    repository_id: int
    repository_name: str
    read_at: float
    # Both None for an empty repository.
    branch: str | None
    commit_sha: str | None
    files: dict[str, FileVersion | None]
    # By blob id, and only for the versions that were not stored when the read began.
    texts: dict[str, str]
