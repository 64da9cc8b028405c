"""Who may call GitHub now, given an installation's hourly quotas and its last minute. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reconcile.github.failures import LONGEST_WAIT_SECONDS, Wait, whole_number
from store.tables.quotas import Quota, Spent
from store.vocabulary import Priority

# The share of an hourly quota that each priority leaves for those above it and the gateway.
RESERVED = {
    Priority.VERIFY: 0.0,
    Priority.CONFLICTS: 0.05,
    Priority.REQUESTED: 0.25,
    Priority.SWEEP: 0.5,
    Priority.DAILY: 0.75,
}
# A priority starts no call once this share of the minute is spent, by whichever priorities.
SHARE_OF_MINUTE = {
    Priority.VERIFY: 0.95,
    Priority.CONFLICTS: 0.7,
    Priority.REQUESTED: 0.6,
    Priority.SWEEP: 0.5,
    Priority.DAILY: 0.5,
}
REQUESTS_A_MINUTE = {"core": 900, "graphql": 2000}
# For each process. GitHub allows 100 in all.
CALLS_AT_ONCE = 40
# Seconds of response time for each second that passes: 60 s a minute, and 90 s with REST.
GRAPHQL_LOAD, TOTAL_LOAD = 1.0, 1.5
# A call in flight is booked on the high side, up to the 10 s after which GitHub ends it.
SECONDS_FOR_EACH_NODE, LONGEST_CALL_SECONDS = 0.2, 10
SLOTS_IN_A_MINUTE = 20
# Replicas' clocks may differ by this much. Anything further ahead was written during a jump.
SKEW_SECONDS = 5

# Each resource's calls.
Minute = Mapping[str, Sequence[Spent]]


class MinuteLimits(NamedTuple):
    """GitHub's secondary limits, times `factor`. Only a benchmark has a shorter `minute`."""

    factor: float = 1
    minute: float = 60

    @property
    def slot(self) -> float:
        return self.minute / SLOTS_IN_A_MINUTE

    def counts_until(self, now: float) -> float:
        """Calls are summed by slot, so that a row stays small however many there are."""
        return math.ceil(now / self.slot) * self.slot + self.minute

    def booking(self, nodes: int, now: float) -> Spent:
        seconds = min(LONGEST_CALL_SECONDS, max(1, nodes) * SECONDS_FOR_EACH_NODE)
        return Spent(self.counts_until(now), 1, seconds * self.minute / 60)

    def cost(self, seconds: float, now: float) -> Spent:
        """Of a call that has ended. Any time past GitHub's own limit was lost on the way."""
        longest = LONGEST_CALL_SECONDS * self.minute / 60
        return Spent(self.counts_until(now), 0, min(seconds, longest))

    def share_used(self, spent: Minute, resource: str, in_flight: int = 0) -> float:
        """Of the tightest limit that a call for `resource` falls under."""
        # Unshared seconds are negative when a stored booking has been refunded.
        load = {
            name: abs(sum(each.seconds for each in calls)) / self.minute
            for name, calls in spent.items()
        }
        shares = (
            sum(each.requests for each in spent[resource]) / REQUESTS_A_MINUTE[resource],
            load["graphql"] / GRAPHQL_LOAD if resource == "graphql" else 0,
            sum(load.values()) / TOTAL_LOAD,
            in_flight / CALLS_AT_ONCE,
        )
        return max(shares) / self.factor


# GitHub states none for calls made as the App, so those are held back only when it says so.
UNKNOWN_LIMITS = MinuteLimits(factor=math.inf)


def summed(spending: Iterable[Spent], now: float) -> tuple[Spent, ...]:
    """One entry for each slot that still counts."""
    slots: dict[float, Spent] = {}
    for each in spending:
        if each.until > now:
            slot = slots.get(each.until, Spent(each.until, 0, 0))
            slots[each.until] = Spent(
                each.until, slot.requests + each.requests, slot.seconds + each.seconds
            )
    return tuple(slots.values())


def hourly_wait(quota: Quota, priority: int, in_flight: int, now: float) -> Wait | None:
    if now < quota.blocked_until:
        return Wait(quota.blocked_because or "GitHub has asked for a pause", quota.blocked_until)
    left_after = quota.remaining - in_flight - 1
    if now < quota.reset_at and left_after < quota.limit * RESERVED[priority]:
        return Wait(f"waiting for GitHub's {quota.resource} quota", quota.reset_at)
    return None


def note_figures(quota: Quota, headers: Mapping[str, str], now: float) -> None:
    """Each change costs a write, so the figures are kept only to within a hundredth."""
    limit, remaining, reset = (
        whole_number(headers.get(f"x-ratelimit-{name}")) for name in ("limit", "remaining", "reset")
    )
    if limit is None or remaining is None or reset is None or reset > now + LONGEST_WAIT_SECONDS:
        return
    is_same_hour = (quota.limit, quota.reset_at) == (limit, reset)
    if not is_same_hour or abs(remaining - quota.remaining) >= limit / 100:
        quota.limit, quota.remaining, quota.reset_at = limit, remaining, reset


def note_block(quota: Quota, wait: Wait, now: float) -> None:
    if wait.until > quota.blocked_until:
        quota.blocked_until, quota.blocked_at, quota.blocked_because = wait.until, now, str(wait)


def undo_clock_jump(quota: Quota, limits: MinuteLimits, now: float) -> None:
    """What was noted while the clock ran ahead counts as noted now."""
    latest = now + SKEW_SECONDS
    if quota.blocked_at > latest:
        quota.blocked_at, quota.blocked_until = now, now + quota.blocked_until - quota.blocked_at
    if quota.blocked_until > latest + LONGEST_WAIT_SECONDS:
        quota.blocked_until = now
    if quota.reset_at > latest + LONGEST_WAIT_SECONDS:
        quota.reset_at = now
    quota.last_minute = tuple(
        replace(each, until=limits.counts_until(now))
        if each.until > limits.counts_until(latest)
        else each
        for each in quota.last_minute
    )
