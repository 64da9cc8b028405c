"""What is stored of default branches' protection, for deciding what to read again."""

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import among
from store.tables.installations import Repository
from store.tables.protection import Protection

_protections, _repositories = table(Protection), table(Repository)


def by_repository(db: Reader, ids: list[int]) -> dict[int, Protection]:
    """One that has never been read gets a blank."""
    statement = sa.select(_protections).where(among(_protections.c.repository_id, ids))
    stored = {each.repository_id: each for each in db.records(Protection, statement)}
    return {id: stored.get(id) or Protection(repository_id=id) for id in ids}


def count_repositories(db: Reader, installation_id: int, most: int) -> int:
    held = sa.select(_repositories.c.id).where(_repositories.c.installation_id == installation_id)
    return int(db.column(sa.select(sa.func.count()).select_from(held.limit(most).subquery()))[0])


def with_daily_findings(db: Reader, repository_ids: list[int]) -> set[int]:
    """Those with a finding that rests on something that a routine sweep may not read again."""
    row = _protections.c
    has_one = sa.or_(
        row.app_can_bypass,
        (row.pull_request == "required") & row.app_can_bypass.is_(None),
        row.open_environments != "[]",
        row.last_error.is_not(None),
        row.reason == "plan_unavailable",
    )
    statement = sa.select(row.repository_id).where(
        among(row.repository_id, repository_ids), has_one
    )
    return set(db.column(statement))
