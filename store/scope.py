"""What a factory may see. Every query for a gateway takes its conditions from here."""

import sqlalchemy as sa

from store.records import table
from store.sql import Condition, param, using_index
from store.tables import Event, Installation, Link, Repository, Run
from store.vocabulary import DEFAULT_FACTORY

_events, _installations, _links = table(Event), table(Installation), table(Link)
_repositories, _runs = table(Repository), table(Run)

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


def sees_all(factory: str) -> bool:
    return factory == DEFAULT_FACTORY


def one_repository(everything: bool) -> Condition:
    """Two index probes, however many links the factory has."""
    if everything:
        return sa.true()
    targets = {
        "links_by_repository": _links.c.repository_id == _repositories.c.id,
        "links_by_account": _links.c.account_id == _repositories.c.owner_id,
    }
    own = sa.select(_links.c.factory).where(_own)
    return sa.or_(
        *(using_index(own.where(t), _links, index).exists() for index, t in targets.items())
    )


def repositories(everything: bool) -> Condition:
    """The same rule as `one_repository`, in the form that suits a list."""
    if everything:
        return sa.true()
    return _repositories.c.id.in_(_linked_repositories) | _repositories.c.owner_id.in_(
        _linked_accounts
    )


def listed_repositories(everything: bool) -> Condition:
    """A removed repository stays in a list only where it was linked by name."""
    in_use = sa.not_(_repositories.c.removed)
    if everything:
        return in_use
    return _repositories.c.id.in_(_linked_repositories) | (
        in_use & _repositories.c.owner_id.in_(_linked_accounts)
    )


def installations(everything: bool) -> Condition:
    if everything:
        return sa.true()
    return _installations.c.account_id.in_(_linked_accounts) | _installations.c.id.in_(_holders)


def events() -> list[tuple[str, Condition]]:
    """A tenant's alternatives, each with the index that serves it in feed order."""
    is_own = _events.c.factory == param("factory")
    about_holder = _events.c.type.like("installation.%") & _events.c.installation_id.in_(_holders)
    return [
        ("events_by_repository", _events.c.repository_id.in_(_linked_repositories)),
        ("events_by_account", _events.c.account_id.in_(_linked_accounts)),
        ("events_by_repository", _events.c.repository_id.is_(None) & (about_holder | is_own)),
    ]


def runs(everything: bool) -> Condition:
    return sa.true() if everything else _runs.c.factory == param("factory")
