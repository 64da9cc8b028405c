"""Facts about a repository's name, owner and installation."""

from msgspec import Struct

from store.facts import Fact


class RepositoryDetails(Struct, frozen=True):
    id: int
    node_id: str
    name: str
    owner_id: int
    installation_id: int | None
    # These two are None where the news does not say.
    default_branch: str | None = None
    archived: bool | None = None
    may_have_pulls: bool = True


class RepositoryMentioned(Fact, frozen=True):
    """Named in passing, perhaps by old news: it may introduce a repository or its next owner."""

    repository: RepositoryDetails


class RepositoryEdited(Fact, frozen=True):
    """Its name, default branch and archival are these. It follows a mention."""

    repository: RepositoryDetails


class RepositoryHeld(Fact, frozen=True):
    """This installation holds it, with this owner, name and default branch."""

    repository: RepositoryDetails


class RepositoryRead(Fact, frozen=True):
    """What a read of a repository's contents shows of the repository itself. It goes before the
    other facts of that read, and decides whether they may be stored."""

    repository_id: int
    name: str
    archived: bool


class RepositoryRemoved(Fact, frozen=True):
    repository_id: int
    # None: gone, whoever held it.
    installation_id: int | None
