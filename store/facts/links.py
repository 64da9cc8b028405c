"""Facts about the names that factories are linked to."""

from collections.abc import Mapping
from typing import NamedTuple

from store.facts import Fact


class Target(NamedTuple):
    """What a name stands for: an account, or a repository in that account."""

    account_id: int
    repository_id: int | None = None


# By name in lower case.
type Targets = Mapping[str, Target]


class NamesResolved(Fact, frozen=True):
    """GitHub says who holds these names now."""

    targets: Targets
