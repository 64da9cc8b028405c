"""What all payloads have in common."""

from msgspec import Struct

from ingest.shapes import Account, Ref, Repository
from store.facts import Fact
from store.facts.repositories import RepositoryMentioned
from store.scalars import Id, Text
from store.tables.feed import Actor


class Payload(Struct, kw_only=True):
    action: Text | None = None
    installation: Ref | None = None
    repository: Ref | None = None
    number: Id | None = None
    sender: Account | None = None

    @property
    def installation_id(self) -> int | None:
        return self.installation.id if self.installation else None

    @property
    def app_id(self) -> int | None:
        """Only an installation's own events say which App they are for."""
        return None

    @property
    def actor(self) -> Actor | None:
        return Actor(self.sender.name, self.sender.id) if self.sender else None

    def facts(self) -> list[Fact]:
        return []


class RepositoryPayload(Payload, kw_only=True):
    repository: Repository

    def mention(self) -> Fact:
        return RepositoryMentioned(self.repository.details(self.installation_id))
