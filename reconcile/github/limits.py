"""Who may call GitHub now, given an installation's hourly quotas and its last minute. Pure."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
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


class Share(NamedTuple):
    """Shares of the minute, which say when a priority may start a call."""

    # It may while all work together has spent less than this.
    shared: float
    # So that steady work of another kind cannot starve it, it also may while it has itself
    # spent less than `own`, and all work less than `ceiling`.
    own: float
    ceiling: float


SHARES = {
    Priority.VERIFY: Share(shared=0, own=0.65, ceiling=0.95),
    Priority.CONFLICTS: Share(shared=0.7, own=0.1, ceiling=0.85),
    Priority.REQUESTED: Share(shared=0.6, own=0.05, ceiling=0.85),
    Priority.SWEEP: Share(shared=0.5, own=0.1, ceiling=0.85),
    Priority.DAILY: Share(shared=0.5, own=0, ceiling=0),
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

# By resource.
type Quotas = Mapping[str, Quota]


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

    def booking(self, priority: int, nodes: int, now: float) -> Spent:
        seconds = min(LONGEST_CALL_SECONDS, max(1, nodes) * SECONDS_FOR_EACH_NODE)
        return Spent(self.counts_until(now), priority, 1, seconds * self.minute / 60)

    def cost(self, priority: int, seconds: float, now: float) -> Spent:
        """Of a call that has ended. Any time past GitHub's own limit was lost on the way."""
        longest = LONGEST_CALL_SECONDS * self.minute / 60
        return Spent(self.counts_until(now), priority, 1, min(seconds, longest))

    def has_room(self, quotas: Quotas, resource: str, priority: int, in_flight: int = 0) -> bool:
        share = SHARES[priority]
        used = max(self.share_used(quotas, resource), in_flight / CALLS_AT_ONCE / self.factor)
        return used < share.shared or (
            used < share.ceiling and self.share_used(quotas, resource, priority) < share.own
        )

    def share_used(self, quotas: Quotas, resource: str, priority: int | None = None) -> float:
        """Of the tightest limit that a call for `resource` falls under, by one priority or all."""
        calls = {
            name: [each for each in quota.last_minute if priority in (None, each.priority)]
            for name, quota in quotas.items()
        }
        # Unshared seconds are negative when a stored booking has been refunded.
        load = {
            name: abs(sum(each.seconds for each in calls[name])) / self.minute for name in calls
        }
        shares = (
            sum(each.requests for each in calls[resource]) / REQUESTS_A_MINUTE[resource],
            load["graphql"] / GRAPHQL_LOAD if resource == "graphql" else 0,
            sum(load.values()) / TOTAL_LOAD,
        )
        return max(shares) / self.factor


# GitHub states none for calls made as the App, so those are held back only when it says so.
UNKNOWN_LIMITS = MinuteLimits(factor=math.inf)


def summed(spending: Iterable[Spent], now: float) -> tuple[Spent, ...]:
    """One entry for each priority in each slot that still counts."""
    slots: dict[tuple[float, int], Spent] = {}
    for each in spending:
        if each.until > now:
            key = each.until, each.priority
            slot = slots.get(key, Spent(*key, 0, 0))
            slots[key] = Spent(*key, slot.requests + each.requests, slot.seconds + each.seconds)
    return tuple(slots.values())


def refund(booking: Spent) -> Spent:
    return replace(booking, requests=-booking.requests, seconds=-booking.seconds)


def combined(quotas: Quotas, later: Quotas, now: float) -> Quotas:
    """All the calls of both, the longer block, and the later figures if there are any."""
    both = {resource: copy(quota) for resource, quota in quotas.items()}
    for resource, quota in both.items():
        news = later[resource]
        quota.last_minute = summed(quota.last_minute + news.last_minute, now)
        if news.limit:
            quota.limit, quota.remaining, quota.reset_at = news.limit, news.remaining, news.reset_at
        note_block(quota, Wait(news.blocked_because, news.blocked_until), news.blocked_at)
    return both


def hourly_wait(quota: Quota, priority: int, in_flight: int, now: float) -> Wait | None:
    if now < quota.blocked_until:
        return Wait(quota.blocked_because or "GitHub has asked for a pause", quota.blocked_until)
    left_after = quota.remaining - in_flight - 1
    if now < quota.reset_at and left_after < quota.limit * RESERVED[priority]:
        return Wait(f"waiting for GitHub's {quota.resource} quota", quota.reset_at)
    return None


def new_figures(
    known: Quota, headers: Mapping[str, str], now: float
) -> tuple[int, int, float] | None:
    """The limit, what remains and the reset. Each change costs a write, so a small one is none."""
    limit, remaining, reset = (
        whole_number(headers.get(f"x-ratelimit-{name}")) for name in ("limit", "remaining", "reset")
    )
    if limit is None or remaining is None or reset is None or reset > now + LONGEST_WAIT_SECONDS:
        return None
    is_same_hour = (known.limit, known.reset_at) == (limit, reset)
    if is_same_hour and abs(remaining - known.remaining) < limit / 100:
        return None
    return limit, remaining, reset


def note_block(quota: Quota, wait: Wait, now: float) -> None:
    if wait.until > quota.blocked_until:
        quota.blocked_until, quota.blocked_at, quota.blocked_because = wait.until, now, str(wait)


def without_clock_jump(quotas: Quotas, limits: MinuteLimits, now: float) -> Quotas:
    """What was noted while the clock ran ahead counts as noted now."""
    mended, latest = (
        {resource: copy(quota) for resource, quota in quotas.items()},
        now + SKEW_SECONDS,
    )
    for quota in mended.values():
        if quota.blocked_at > latest:
            seconds = quota.blocked_until - quota.blocked_at
            quota.blocked_at, quota.blocked_until = now, now + seconds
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
    return mended
