"""What a factory may see. Every query for a gateway takes its conditions from here.

Statements that use them take the factory's name as the parameter `factory`.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from store.db.records import table
from store.db.sql import Condition, param, using_index
from store.tables.feed import Event
from store.tables.installations import Installation, Repository
from store.tables.pulls import Pull
from store.tables.queue import Run
from store.tables.tenants import Link
from store.vocabulary import DEFAULT_FACTORY

type Id = sa.ColumnElement[Any]

_events, _installations, _links = table(Event), table(Installation), table(Link)
_pulls, _repositories, _runs = table(Pull), table(Repository), table(Run)

IS_UNBOUND = _links.c.account_id.is_(None)
GRANTS_SIGHT = _links.c.is_control_plane == sa.false()
# A link to a repository that the factory does not see: none has the name yet, or it has left.
IS_VACANT = GRANTS_SIGHT & _links.c.name_key.like("%/%") & (IS_UNBOUND | _links.c.lapsed)
IS_OWN_LINK = (_links.c.factory == param("factory")) & GRANTS_SIGHT


class Match(NamedTuple):
    """A kind of link, and the values that its columns must equal.

    The methods give the same condition, each in the SQL that is quickest for its use.
    """

    kind: Condition
    values: dict[sa.Column[int], Id]

    def on_link(self) -> Condition:
        """For a join with `links`."""
        return sa.and_(self.kind, *(column == value for column, value in self.values.items()))

    def for_one_row(self) -> Condition:
        links = using_index(sa.select(_links.c.factory), _links, "links_by_target")
        return links.where(IS_OWN_LINK, self.on_link()).correlate_except(_links).exists()

    def for_a_list(self) -> Condition:
        links = using_index(sa.select(_links.c.factory), _links, "links_by_factory")
        own = links.with_only_columns(*self.values).where(IS_OWN_LINK, self.kind)
        return sa.tuple_(*self.values.values()).in_(own)


def covers(account_id: Id, repository_id: Id) -> tuple[Match, Match]:
    """The tenancy rule. Whatever is or happened in an account is covered by a link to that
    account, and by a link that was bound to its repository in that account."""
    in_account = {_links.c.account_id: account_id}
    linked = _links.c.repository_id
    return (
        Match(linked.is_(None), in_account),
        Match(linked.is_not(None), {linked: repository_id} | in_account),
    )


_linked = _repositories.alias("linked")
_is_linked = covers(_linked.c.owner_id, _linked.c.id)[1].for_a_list()
# The installations that hold repositories linked by name.
_holders = sa.select(_linked.c.installation_id).where(_is_linked, sa.not_(_linked.c.removed))
# The events about no repository that a factory sees without a link to their account.
OTHER_EVENTS = _events.c.repository_id.is_(None) & (
    (_events.c.type.like("installation.%") & _events.c.installation_id.in_(_holders))
    | (_events.c.factory == param("factory"))
)


class Scope:
    """The conditions for a factory with links, or for the one that sees everything."""

    def __init__(self, *, is_limited: bool) -> None:
        self._is_limited = is_limited
        limit = self._limit
        by_account, by_name = covers(_repositories.c.owner_id, _repositories.c.id)
        self.one_repository = limit(by_name.for_one_row() | by_account.for_one_row())
        self.repositories = limit(by_name.for_a_list() | by_account.for_a_list())
        # A removed repository stays in a list only where it was linked by name.
        in_use = sa.not_(_repositories.c.removed)
        self.listed_repositories = (
            by_name.for_a_list() | (in_use & by_account.for_a_list()) if is_limited else in_use
        )
        self.installations = limit(
            self.account(_installations.c.account_id) | _installations.c.id.in_(_holders)
        )
        self.own_pulls = limit(sa.not_(_pulls.c.inherited))
        self.runs = limit(_runs.c.factory == param("factory"))
        of_event = covers(_events.c.account_id, _events.c.repository_id)
        self.one_event = limit(sa.or_(*(each.for_one_row() for each in of_event), OTHER_EVENTS))

    def account(self, account_id: Id) -> Condition:
        """For what belongs to a whole account, such as an organization's rulesets."""
        by_account, _ = covers(account_id, sa.null())
        return self._limit(by_account.for_a_list())

    def since_transfer(self, serial: Id) -> Condition:
        """For a repository's history, in a statement that joins `repositories`."""
        return self._limit(serial > _repositories.c.owned_since)

    def _limit(self, condition: Condition) -> Condition:
        return condition if self._is_limited else sa.true()


EVERYTHING, LINKED = Scope(is_limited=False), Scope(is_limited=True)


def sees_all(factory: str) -> bool:
    return factory == DEFAULT_FACTORY


def scope_of(factory: str) -> Scope:
    return EVERYTHING if sees_all(factory) else LINKED
