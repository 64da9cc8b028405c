"""What a factory may see. Every query for a gateway takes its conditions from here."""

from dataclasses import dataclass

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import Condition, param, using_index
from store.tables.feed import Event
from store.tables.installations import Installation, Repository
from store.tables.queue import Run
from store.tables.tenants import Link
from store.vocabulary import DEFAULT_FACTORY

_events, _installations, _links = table(Event), table(Installation), table(Link)
_repositories, _runs = table(Repository), table(Run)

IS_UNBOUND = _links.c.account_id.is_(None) & _links.c.repository_id.is_(None)

# A link to a repository that the factory does not see: none has the name yet, or it has left.
IS_VACANT = _links.c.name_key.like("%/%") & (IS_UNBOUND | _links.c.lapsed)

# Statements that use these take the factory's name as the parameter `factory`.
_own = _links.c.factory == param("factory")
_linked_accounts = sa.select(_links.c.account_id).where(_own, _links.c.account_id.is_not(None))
_linked_repositories = sa.select(_links.c.repository_id).where(
    _own, _links.c.repository_id.is_not(None)
)
_held = _repositories.alias("held")
_holders = sa.select(_held.c.installation_id).where(
    _held.c.id.in_(_linked_repositories), sa.not_(_held.c.removed)
)


@dataclass(frozen=True, eq=False)
class Scope:
    one_repository: Condition
    repositories: Condition
    # A removed repository stays in a list only where it was linked by name.
    listed_repositories: Condition
    installations: Condition
    runs: Condition
    # Alternatives, each with the index that serves it in feed order.
    events: list[tuple[str, Condition]]

    def account(self, account_id: sa.ColumnElement[int]) -> Condition:
        """For what belongs to a whole account, such as an organization's rulesets."""
        return sa.true() if self is EVERYTHING else account_id.in_(_linked_accounts)

    def since_transfer(self, serial: sa.ColumnElement[int]) -> Condition:
        """For a repository's history, in a statement that joins `repositories`."""
        return sa.true() if self is EVERYTHING else serial > _repositories.c.owned_since


def _has_link(target: Condition, index: str) -> Condition:
    return using_index(sa.select(_links.c.factory).where(_own, target), _links, index).exists()


_in_use = sa.not_(_repositories.c.removed)
_by_name = _repositories.c.id.in_(_linked_repositories)
_by_account = _repositories.c.owner_id.in_(_linked_accounts)
_about_holder = _events.c.type.like("installation.%") & _events.c.installation_id.in_(_holders)
_about_factory = _events.c.factory == param("factory")

EVERYTHING = Scope(sa.true(), sa.true(), _in_use, sa.true(), sa.true(), [])
LINKED = Scope(
    one_repository=_has_link(_links.c.repository_id == _repositories.c.id, "links_by_repository")
    | _has_link(_links.c.account_id == _repositories.c.owner_id, "links_by_account"),
    repositories=_by_name | _by_account,
    listed_repositories=_by_name | (_in_use & _by_account),
    installations=_installations.c.account_id.in_(_linked_accounts)
    | _installations.c.id.in_(_holders),
    runs=_runs.c.factory == param("factory"),
    events=[
        ("events_by_repository", _events.c.repository_id.in_(_linked_repositories)),
        ("events_by_account", _events.c.account_id.in_(_linked_accounts)),
        (
            "events_by_repository",
            _events.c.repository_id.is_(None) & (_about_holder | _about_factory),
        ),
    ],
)


def sees_all(factory: str) -> bool:
    return factory == DEFAULT_FACTORY


def scope_of(factory: str) -> Scope:
    return EVERYTHING if sees_all(factory) else LINKED
