"""What a delivery or a read of GitHub tells us. `store.apply` is the one path that stores them."""

from msgspec import Struct

from store.tables.installations import App as App
from store.tables.pulls import Belief as Belief
from store.vocabulary import InstallationStatus as InstallationStatus
from store.vocabulary import Mergeability as Mergeability
from store.vocabulary import Permissions as Permissions
from store.vocabulary import PullState as PullState
from store.vocabulary import Requirement as Requirement
from store.vocabulary import RequirementReason as RequirementReason
from store.vocabulary import WorkKind as WorkKind


class Fact(Struct, frozen=True):
    pass
