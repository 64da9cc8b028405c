"""The events about one pull request, some rulesets, or the branches that are open to a push.

A number or an id is sought in the JSON text, since a column with an index would slow every
delivery. No name can pose as one: within a JSON string, quotes are escaped.
"""

from collections.abc import Collection

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Condition, using_index
from store.tables.feed import Event
from store.tables.installations import Repository
from store.tables.protection import Protection
from store.tenants.scope import scope_of

_events, _protections, _repositories = table(Event), table(Protection), table(Repository)
_changes = using_index(sa.select(_events), _events, "events_by_repository").where(
    sa.not_(_events.c.initial)
)


def of_pull(db: Reader, factory: str, repository_id: int, number: int, limit: int) -> list[Event]:
    fields = ("number", "pullRequest")
    is_about = sa.or_(*(_events.c.data.like(f'%"{field}":{number},%') for field in fields))
    return _latest(db, factory, limit, _events.c.repository_id == repository_id, is_about)


def of_shared_rulesets(db: Reader, factory: str, ids: Collection[int], limit: int) -> list[Event]:
    """Those of an organization or an enterprise, whose events name no repository."""
    is_about = sa.or_(sa.false(), *(_events.c.data.like(f'{{"id":{each},%') for each in ids))
    is_of_ruleset = _events.c.repository_id.is_(None) & _events.c.type.like("ruleset.%")
    return _latest(db, factory, limit, is_of_ruleset, is_about)


def of_open_branches(db: Reader, since: float) -> list[Event]:
    """The changes of protection of each default branch that a build can now push to."""
    open_now = (
        sa.select(_repositories.c.id)
        .join(_protections, _protections.c.repository_id == _repositories.c.id)
        .where(~_repositories.c.removed, ~_repositories.c.archived)
        .where((_protections.c.pull_request == "not_required") | _protections.c.app_can_bypass)
    )
    is_recent_change = (_events.c.type == "protection.changed") & (_events.c.at >= since)
    statement = _changes.where(_events.c.repository_id.in_(open_now), is_recent_change)
    return db.records(Event, statement)


def _latest(db: Reader, factory: str, limit: int, *conditions: Condition) -> list[Event]:
    statement = _changes.where(*conditions, scope_of(factory).one_event)
    return db.records(Event, statement.order_by(_events.c.id.desc()).limit(limit), factory=factory)
