"""Facts about reads that failed. The last good value stays; only the error is new."""

from store.facts import Fact


class InstallationReadFailed(Fact, frozen=True):
    installation_id: int
    error: str


class ProtectionReadFailed(Fact, frozen=True):
    repository_id: int
    error: str


class PullListingFailed(Fact, frozen=True):
    repository_id: int
    error: str


class ChecksFailed(Fact, frozen=True):
    """The conflict checks that were due could not be made."""

    repository_id: int
    error: str
