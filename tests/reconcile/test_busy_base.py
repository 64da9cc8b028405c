"""Under a crowded base, active pull requests are checked at once and idle ones take turns."""

from store.queries import checks
from tests.support.clock import MovableClock
from tests.support.conflicts import is_check, until

IDLE = checks.IDLE_PULLS_A_TURN + 20


def checked(github):
    return [
        node_id for each in github.requests if is_check(each) for node_id in each.variables["ids"]
    ]


async def test_a_push_under_a_crowded_base(start, github, repo):
    github.unknown_reads, github.machine_time = 0, MovableClock()
    with github.quietly():
        standing = repo.open_pull(conflicting=True)
        idle = [repo.open_pull() for _ in range(IDLE)]
        active = [repo.open_pull() for _ in range(checks.ACTIVE_PULLS)]
    hookstate = await start(settle_seconds=0)
    await github.machine_time.skip(hookstate, checks.TURN_SECONDS + 1)
    github.requests.clear()

    repo.push(conflicts=[idle[0], active[-1]])
    await github.deliver()
    await hookstate.idle(horizon=5)

    first_pass = [standing, *active[::-1]]
    assert checked(github)[: len(first_pass)] == [pull.node_id for pull in first_pass]
    assert len(checked(github)) == len(first_pass) + checks.IDLE_PULLS_A_TURN
    waiting = [pull for pull in idle if pull.node_id not in set(checked(github))]
    await until(hookstate, waiting[0], recheckPending=True)

    await github.machine_time.skip(hookstate, checks.TURN_SECONDS + 1)
    await hookstate.idle(horizon=5)

    await until(hookstate, waiting[0], recheckPending=False)
    assert sorted(checked(github)) == sorted(pull.node_id for pull in repo.pulls.values())
    assert len(await hookstate.triggers()) == 3
