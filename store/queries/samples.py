"""A few things of one installation, for `doctor` to ask GitHub about."""

from typing import NamedTuple

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection
from store.tables.pulls import Pull

REPOSITORIES, PULLS = 5, 3

_installations, _repositories = table(Installation), table(Repository)
_protections, _pulls = table(Protection), table(Pull)


class Sample(NamedTuple):
    installation: Installation
    # The one with the latest open pull request, if there is one, and those pull requests.
    busiest: Repository
    pulls: list[Pull]
    # Protected ones first, as those have more to compare.
    repositories: list[Repository]


def sample(db: Reader) -> Sample | None:
    """None while there is no repository to read."""
    active = sa.select(_installations.c.id).where(_installations.c.status == "active")
    readable = sa.select(_repositories).where(
        ~_repositories.c.removed, _repositories.c.installation_id.in_(active)
    )
    is_open, latest_first = _pulls.c.state == "open", _pulls.c.updated_at.desc()
    with_pulls = readable.join(_pulls, _pulls.c.repository_id == _repositories.c.id).where(is_open)
    busiest = db.first(Repository, with_pulls.order_by(latest_first).limit(1))
    busiest = busiest or db.first(Repository, readable.limit(1))
    if busiest is None:
        return None
    pulls = sa.select(_pulls).where(is_open, _pulls.c.repository_id == busiest.id)
    neighbours = (
        readable.outerjoin(_protections, _protections.c.repository_id == _repositories.c.id)
        .where(_repositories.c.installation_id == busiest.installation_id)
        .order_by(sa.case((_protections.c.pull_request == "required", 0), else_=1))
    )
    return Sample(
        db.one(Installation, busiest.installation_id),
        busiest,
        db.records(Pull, pulls.order_by(latest_first).limit(PULLS)),
        db.records(Repository, neighbours.limit(REPOSITORIES)),
    )
