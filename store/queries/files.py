"""Watched files, and whether what is stored of them may still be given out."""

from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import LAYOUTS, table
from store.db.sql import Statement, among, param
from store.queries import repositories
from store.tables import ONLY_ROW
from store.tables.feed import Ledger
from store.tables.files import DefaultBranch, FileText, FileVersion
from store.tables.installations import Installation, Repository
from store.tenants.scope import Scope, scope_of

_branches, _texts = table(DefaultBranch), table(FileText)
_installations, _repositories = table(Installation), table(Repository)

# No push is delivered while an installation is suspended or lacks Contents, so any change to
# the installation outdates a read too.
_IS_CURRENT = sa.and_(
    sa.not_(_repositories.c.removed),
    _installations.c.status == "active",
    _branches.c.read_serial >= _branches.c.revision,
    _branches.c.read_serial >= _installations.c.revision,
    (_branches.c.read_serial >= _repositories.c.revision)
    | (_branches.c.name == _repositories.c.default_branch),
)


class CurrentFile(NamedTuple):
    branch: DefaultBranch
    text: str | None


class Source(NamedTuple):
    """What it takes to read a repository's files now."""

    repository: Repository
    installation: Installation
    start_serial: int


def current(db: Reader, factory: str, name: str, path: str) -> CurrentFile | None:
    """None unless the factory sees the repository and nothing has moved since the last read."""
    for row in db.rows(_current(scope_of(factory)), factory=factory, name=name.lower(), path=path):
        branch = LAYOUTS[DefaultBranch].from_row(row[1:])
        if path in branch.files:
            return CurrentFile(branch, row[0])
    return None


def source(db: Reader, repository_id: int) -> Source:
    with db.snapshot():
        repository = db.one(Repository, repository_id)
        installation = db.one(Installation, repository.installation_id)
        return Source(repository, installation, db.one(Ledger, ONLY_ROW).serial)


def versions(db: Reader, ids: list[int]) -> dict[int, dict[str, FileVersion | None]]:
    statement = sa.select(_branches).where(among(_branches.c.repository_id, ids))
    return {each.repository_id: each.files for each in db.records(DefaultBranch, statement)}


@cache
def _current(scope: Scope) -> Statement:
    its_text = (_texts.c.repository_id == _repositories.c.id) & (_texts.c.path == param("path"))
    return (
        sa.select(_texts.c.text, _branches)
        .join_from(_repositories, _branches, _branches.c.repository_id == _repositories.c.id)
        .join(_installations, _installations.c.id == _repositories.c.installation_id)
        .outerjoin(_texts, its_text)
        .where(repositories.IS_NAMED, scope.one_repository, _IS_CURRENT)
    )
