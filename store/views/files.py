"""A watched file."""

from datetime import datetime

from store.tables.files import DefaultBranch
from store.views import View, moment


class FileSummary(View):
    """What an event says of a file. Its text is only ever in the route's answer."""

    path: str
    exists: bool
    blob_sha: str | None
    commit_sha: str | None
    checked_at: datetime


class FileView(FileSummary):
    text: str | None


def file_summary(branch: DefaultBranch, path: str) -> FileSummary:
    version = branch.files[path]
    blob_sha = version.blob_sha if version else None
    return FileSummary(path, bool(version), blob_sha, branch.commit_sha, moment(branch.checked_at))
