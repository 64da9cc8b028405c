"""What a factory may see. Every query for a gateway takes its conditions from here.

Statements that use them take the factory's name as the parameter `factory`.
"""

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import Condition, param, using_index
from store.tables.feed import Event
from store.tables.installations import Installation, Repository
from store.tables.pulls import Pull
from store.tables.queue import Run
from store.tables.tenants import Link
from store.vocabulary import DEFAULT_FACTORY

Id = sa.ColumnElement[int]

_events, _installations, _links = table(Event), table(Installation), table(Link)
_pulls, _repositories, _runs = table(Pull), table(Repository), table(Run)

IS_UNBOUND = _links.c.account_id.is_(None)
GRANTS_SIGHT = _links.c.is_control_plane == sa.false()
# A link to a repository that the factory does not see: none has the name yet, or it has left.
IS_VACANT = GRANTS_SIGHT & _links.c.name_key.like("%/%") & (IS_UNBOUND | _links.c.lapsed)
IS_OWN_LINK = (_links.c.factory == param("factory")) & GRANTS_SIGHT


def covers(account_id: Id, repository_id: Id) -> tuple[Condition, Condition]:
    """The tenancy rule, as conditions on a link. Whatever is or happened in an account is covered
    by a link to that account, and by a link that was bound to its repository in that account."""
    in_account = _links.c.account_id == account_id
    return (
        in_account & _links.c.repository_id.is_(None),
        in_account & (_links.c.repository_id == repository_id),
    )


def _has_link(*ways: Condition) -> Condition:
    """Tests one row. For a list it is quicker to start from the links, as `_reached` does."""
    links = using_index(sa.select(_links.c.factory), _links, "links_by_target")
    return sa.or_(
        *(links.where(IS_OWN_LINK, way).correlate_except(_links).exists() for way in ways)
    )


def _reached(column: Id, *ways: Condition) -> sa.CompoundSelect[tuple[int]]:
    from_links = using_index(sa.select(column).select_from(_links), _links, "links_by_factory")
    return sa.union_all(*(from_links.where(IS_OWN_LINK, way).correlate(None) for way in ways))


_linked = _repositories.alias("linked")
_by_account, _by_name = covers(_linked.c.owner_id, _linked.c.id)
_in_use = sa.not_(_linked.c.removed)
# The installations that hold repositories linked by name.
_holders = _reached(_linked.c.installation_id, _by_name & _in_use)

# The events about no repository that a factory sees without a link to their account.
OTHER_EVENTS = _events.c.repository_id.is_(None) & (
    (_events.c.type.like("installation.%") & _events.c.installation_id.in_(_holders))
    | (_events.c.factory == param("factory"))
)


class Scope:
    """The conditions for a factory with links, or for the one that sees everything."""

    def __init__(self, *, is_limited: bool) -> None:
        self._is_limited = is_limited
        limit, repository_id = self._limit, _repositories.c.id
        self.one_repository = limit(_has_link(*covers(_repositories.c.owner_id, repository_id)))
        self.repositories = limit(repository_id.in_(_reached(_linked.c.id, _by_account, _by_name)))
        # A removed repository stays in a list only where it was linked by name.
        self.listed_repositories = self._limit(
            repository_id.in_(_reached(_linked.c.id, _by_account & _in_use, _by_name)),
            otherwise=sa.not_(_repositories.c.removed),
        )
        self.installations = limit(
            self.account(_installations.c.account_id) | _installations.c.id.in_(_holders)
        )
        self.own_pulls = limit(sa.not_(_pulls.c.inherited))
        self.runs = limit(_runs.c.factory == param("factory"))
        self.one_event = limit(
            _has_link(*covers(_events.c.account_id, _events.c.repository_id)) | OTHER_EVENTS
        )

    def account(self, account_id: Id) -> Condition:
        """For what belongs to a whole account, such as an organization's rulesets."""
        to_account, _ = covers(account_id, sa.literal(0))
        return self._limit(_has_link(to_account))

    def since_transfer(self, serial: Id) -> Condition:
        """For a repository's history, in a statement that joins `repositories`."""
        return self._limit(serial > _repositories.c.owned_since)

    def _limit(self, condition: Condition, otherwise: Condition | None = None) -> Condition:
        if self._is_limited:
            return condition
        return sa.true() if otherwise is None else otherwise


EVERYTHING, LINKED = Scope(is_limited=False), Scope(is_limited=True)


def sees_all(factory: str) -> bool:
    return factory == DEFAULT_FACTORY


def scope_of(factory: str) -> Scope:
    return EVERYTHING if sees_all(factory) else LINKED
