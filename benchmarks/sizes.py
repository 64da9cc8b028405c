"""How much of everything, and for how long."""

from typing import NamedTuple


class Sizes(NamedTuple):
    rounds: int
    round_seconds: float
    warm_up_seconds: float
    mixed_seconds: float
    # Repositories that deliveries are spread over, with ten open pull requests in each.
    busy_repositories: int
    stored_deliveries: int
    waiters: int
    wake_ups: int
    # For reads and sweeps. The other tables are in proportion.
    repositories: int
    pulls_on_one_base: int
    # None leaves the setting at its default.
    settle_seconds: float | None


FULL = Sizes(
    rounds=5,
    round_seconds=1,
    warm_up_seconds=3,
    mixed_seconds=10,
    busy_repositories=300,
    stored_deliveries=1_000_000,
    waiters=1000,
    wake_ups=60,
    repositories=10_000,
    pulls_on_one_base=500,
    settle_seconds=None,
)
QUICK = Sizes(
    rounds=1,
    round_seconds=0.3,
    warm_up_seconds=0.2,
    mixed_seconds=2,
    busy_repositories=30,
    stored_deliveries=2000,
    waiters=20,
    wake_ups=5,
    repositories=200,
    pulls_on_one_base=20,
    settle_seconds=2,
)
