"""Sharing an installation's quota between verifying, conflict checks and sweeps."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy

from reconcile.github.failures import GitHubError, Wait
from store.tables.quotas import Quota
from store.vocabulary import Clock, Priority

# The share of the quota that each priority leaves untouched, for those above it and the gateway.
RESERVED = {
    Priority.VERIFY: 0.0,
    Priority.CONFLICTS: 0.05,
    Priority.REQUESTED: 0.25,
    Priority.SWEEP: 0.5,
    Priority.DAILY: 0.75,
}


def must_wait_until(quota: Quota, priority: int, in_flight: int, now: float) -> float | None:
    if now < quota.blocked_until:
        return quota.blocked_until
    left_after = quota.remaining - in_flight - 1
    if now < quota.reset_at and left_after < quota.limit * RESERVED[priority]:
        return quota.reset_at
    return None


class Budget:
    """What GitHub last said of one installation's two quotas."""

    def __init__(self, installation_id: int, clock: Clock) -> None:
        self._clock = clock
        self.quotas = {
            resource: Quota(installation_id=installation_id, resource=resource)
            for resource in ("core", "graphql")
        }
        self._in_flight = dict.fromkeys(self.quotas, 0)
        self.strikes = 0

    @contextmanager
    def spending(self, resource: str, priority: int) -> Iterator[None]:
        quota = self.quotas[resource]
        if until := must_wait_until(quota, priority, self._in_flight[resource], self._clock()):
            raise Wait(f"waiting for GitHub's {resource} quota", until)
        self._in_flight[resource] += 1
        try:
            yield
        finally:
            self._in_flight[resource] -= 1

    def note_answer(self, resource: str, headers: Mapping[str, str]) -> None:
        figures = [
            headers.get(f"x-ratelimit-{name}", "") for name in ("limit", "remaining", "reset")
        ]
        if all(figure.isdecimal() for figure in figures):
            quota = self.quotas[resource]
            quota.limit, quota.remaining, quota.reset_at = map(int, figures)

    def note_failure(self, resource: str, failure: GitHubError | None) -> None:
        if not isinstance(failure, Wait):
            self.strikes = 0
            return
        # Calls that were in flight together met one limit, not several.
        self.strikes += failure.is_secondary and self.quotas[resource].blocked_until < self._clock()
        for quota in self.quotas.values():
            if failure.is_secondary or quota.resource == resource:
                quota.blocked_until = max(quota.blocked_until, failure.until)

    def learn(self, stored: Iterable[Quota]) -> None:
        """Take in what other processes have been told."""
        for theirs in stored:
            ours = self.quotas[theirs.resource]
            ours.blocked_until = max(ours.blocked_until, theirs.blocked_until)
            if theirs.reset_at > ours.reset_at:
                ours.limit, ours.remaining = theirs.limit, theirs.remaining
                ours.reset_at = theirs.reset_at

    def known(self) -> list[Quota]:
        return [copy(quota) for quota in self.quotas.values() if quota.limit or quota.blocked_until]
