"""Whatever happens to deliveries, the store ends at GitHub's state and the feed tells it all."""

import asyncio
import itertools
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from fixtures.github import BUILD_PERMISSIONS
from store.vocabulary import DAY
from tests.support.simulation import WITH_RULESET_EVENTS, simulating

pytestmark = pytest.mark.database

SEED = int(os.environ.get("HOOKSTATE_TEST_SEED", "1"))
GRANTS = (WITH_RULESET_EVENTS, BUILD_PERMISSIONS, WITH_RULESET_EVENTS | {"issues": "read"})
READS = (
    ("pulls", "/graphql"),
    ("protection", "/graphql"),
    ("installations", "/app/installations"),
    ("installations", "/installation/repositories"),
)
DENIABLE = ("/app/installations/{installation_id}", "/repos/{owner}/{repo}/installation")


def one_of(words):
    return st.sampled_from(words.split())


which = st.integers(0, 11)
# Delayed deliveries wait in the outbox; lost ones are in GitHub's log; forgotten ones are nowhere.
fates = one_of("delayed delayed delayed delivered delivered overtaking lost forgotten")
answers = one_of("honest honest stale lagging CONFLICTING MERGEABLE UNKNOWN")
pull_changes = one_of(
    "push push push_back push_trailing merge_base_in retarget close_or_reopen draft label merge"
)


def nth(things, number):
    return things[number % len(things)]


@seed(SEED)
class Faults(RuleBasedStateMachine):
    """Rules choose by GitHub's state alone, so a seed gives the same steps on any machine."""

    def __init__(self):
        super().__init__()
        self._runner = asyncio.Runner()
        self._names = (f"name-{number}" for number in itertools.count())
        self._changes_since_converging = 0
        self._is_sound = True
        self._over = asyncio.Event()
        self.simulation = self.run(self._start())
        self.github = self.simulation.github

    async def _start(self):
        started = asyncio.get_running_loop().create_future()

        async def host():
            with tempfile.TemporaryDirectory() as folder:
                async with simulating(Path(folder)) as simulation:
                    started.set_result(simulation)
                    await self._over.wait()

        self._host = asyncio.create_task(host())
        done, _ = await asyncio.wait([started, self._host], return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()

    def run(self, step):
        was_sound, self._is_sound = self._is_sound, False
        result = self._runner.run(step)
        self._is_sound = was_sound
        return result

    def teardown(self):
        with self._runner:
            try:
                if self._is_sound:
                    self.run(self.simulation.converge())
            finally:
                self._over.set()
                self._runner.get_loop().run_until_complete(self._host)

    @invariant()
    def promises_hold(self):
        self.run(self.simulation.check())

    # What happens on GitHub

    @rule(
        number=which,
        changes=st.lists(st.tuples(pull_changes, st.booleans(), fates), min_size=1, max_size=3),
        same_second=st.booleans(),
        answer=answers,
    )
    def change_pull(self, number, changes, same_second, answer):
        for position, (change, conflicting, fate) in enumerate(changes):
            pull = nth(self._unmerged(), number)
            with self.simulation.changing(same_second=same_second and position > 0):
                self._change_pull(pull, change, conflicting)
            if answer == "lagging":
                self.simulation.lag(pull)
            elif answer == "stale" and change == "push":
                self.simulation.repeat_stale(pull)
            elif answer.isupper():
                self.simulation.keep_saying(pull, answer)
            self._send(fate)

    def _change_pull(self, pull, change, conflicting):
        if pull.state == "closed":
            pull.reopen()
        elif change == "push":
            pull.push(conflicting)
        elif change == "push_back":
            earlier = [sha for sha in self.simulation.heads_of(pull) if sha != pull.head_sha]
            pull.push(conflicting, sha=earlier[-1] if earlier else None)
        elif change == "push_trailing":
            pull.push(conflicting, trailing=True)
        elif change == "merge_base_in":
            pull.merge_base_in()
        elif change == "retarget":
            pull.retarget("next" if pull.base_ref == "main" else "main", conflicting)
        elif change == "draft":
            pull.set_draft(not pull.draft)
        elif change == "close_or_reopen":
            pull.close()
        elif change == "merge" and len(self._unmerged()) > 1:
            pull.merge()
        else:
            pull.label()

    @rule(number=which, conflicting=st.booleans(), answer=answers, fate=fates)
    def open_pull(self, number, conflicting, answer, fate):
        with self.simulation.changing():
            repo = nth(self.simulation.repositories, number)
            pull = repo.open_pull(next(self._names), conflicting=conflicting)
        if answer == "lagging":
            self.simulation.lag(pull)
        self._send(fate)

    @rule(number=which, then=one_of("stay stay revert force_back"), answer=answers, fate=fates)
    def push_to_base(self, number, then, answer, fate):
        pull = nth(self._unmerged(), number)
        repo, base = pull.repository, pull.base_ref
        old_tip, effect = repo.branches[base], "resolves" if pull.conflicting else "conflicts"
        # Once the base has merged some of the head, a push may be unable to make a difference.
        with self.simulation.changing(), suppress(ValueError):
            repo.push(base, **{effect: [pull]})
        if then != "stay" and repo.branches[base] != old_tip:
            self._send(fate)
            with self.simulation.changing():
                repo.revert(base) if then == "revert" else repo.push(base, sha=old_tip)
        if answer == "stale":
            self.simulation.repeat_stale(pull)
        elif answer.isupper():
            self.simulation.keep_saying(pull, answer)
        self._send(fate)

    @rule(number=which)
    def hide_pull(self, number):
        nth(self._unmerged(), number).hidden = True
        self.simulation.needs_sweep = True

    @rule(
        number=which,
        change=one_of("rename transfer remove archive default_branch create"),
        fate=fates,
    )
    def change_repository(self, number, change, fate):
        repo = nth(self.simulation.repositories, number)
        others = [each for each in self.github.live_installations() if each != repo.installation]
        with self.simulation.changing():
            if repo.installation is None:
                repo.restore()
            elif repo.archived:
                repo.unarchive()
            elif change == "archive":
                repo.archive()
            elif change == "transfer":
                repo.transfer(nth(others, number), next(self._names) if number % 2 else None)
            elif change == "remove":
                repo.remove()
            elif change == "default_branch":
                repo.set_default_branch("next" if repo.default_branch == "main" else "main")
            elif change == "create" and len(self.simulation.repositories) < 3:
                repo.installation.add_repository(next(self._names))
            else:
                repo.rename(next(self._names))
        self._send(fate)

    @rule(number=which, change=one_of("accept accept suspend suspend rename reinstall"), fate=fates)
    def change_installation(self, number, change, fate):
        installation = nth(self.github.live_installations(), number)
        with self.simulation.changing():
            if change == "accept":
                installation.accept(
                    nth([g for g in GRANTS if g != installation.permissions], number)
                )
            elif change == "rename":
                installation.rename_account(next(self._names))
            elif installation.suspended:
                installation.unsuspend()
            elif change == "suspend":
                installation.suspend()
            else:
                held = list(installation.repositories.values())
                installation.uninstall()
                self.github.install(installation.login)
                for repo in held:
                    repo.restore()
        self.simulation.needs_sweep |= installation.suspended and change != "suspend"
        self._send(fate)

    @rule(
        number=which,
        change=one_of("add approvals enforcement bypass delete classic"),
        same_second=st.booleans(),
        fate=fates,
    )
    def change_ruleset(self, number, change, same_second, fate):
        repo = nth(self.simulation.repositories, number)
        announced = len(self.github.outbox)
        with self.simulation.changing(same_second=same_second):
            if change == "classic":
                repo.unprotect() if repo.classic else repo.protect(exempt=number % 2 == 1)
            elif change == "add" or not repo.all_rulesets():
                (repo if number % 3 else repo.account.installation).add_ruleset()
            elif change == "approvals":
                nth(repo.all_rulesets(), number).edit(approvals=number % 4)
            elif change == "bypass":
                ruleset = nth(repo.all_rulesets(), number)
                ruleset.edit(bypass="always" if ruleset.bypass == "never" else "never")
            elif change == "enforcement":
                ruleset = nth(repo.all_rulesets(), number)
                ruleset.edit(
                    enforcement="evaluate" if ruleset.enforcement == "active" else "active"
                )
            else:
                nth(repo.all_rulesets(), number).delete()
        self.simulation.needs_sweep |= len(self.github.outbox) == announced
        self._send(fate)

    # What happens to deliveries and reads

    @precondition(lambda self: self.github.outbox)
    @rule(numbers=st.lists(which, min_size=1, max_size=4))
    def deliver_in_any_order(self, numbers):
        for number in numbers:
            if self.github.outbox:
                self.run(self.simulation.deliver([nth(self.github.outbox, number)]))

    @precondition(lambda self: self.simulation.sent)
    @rule(number=which)
    def repeat_a_delivery(self, number):
        self.run(self.simulation.deliver([nth(self.simulation.sent, number)]))

    @rule(read=st.sampled_from(READS))
    def hold_a_read(self, read):
        self.run(self.simulation.hold(*read))

    @rule(number=which)
    def verify(self, number):
        if live := self.run(self.simulation.hookstate.triggers()):
            self.run(self.simulation.verify(nth(live, number)))

    @rule(route=st.sampled_from(DENIABLE))
    def deny_once_that_it_exists(self, route):
        self.simulation.deny_once(route)

    @rule(days=st.sampled_from([1, 40]))
    def jump_the_clock(self, days):
        self.run(self.simulation.jump_ahead_and_back(days * DAY))

    @rule(seconds=st.sampled_from([0, 1, 20]))
    def let_reads_finish(self, seconds):
        self.simulation.wait(seconds)
        self.run(self.simulation.release())

    @precondition(lambda self: self._changes_since_converging >= 3)
    @rule()
    def converge(self):
        self._changes_since_converging = 0
        self.run(self.simulation.converge())

    def _unmerged(self):
        return [pull for pull in self.simulation.pulls if pull.state != "merged"]

    def _send(self, fate):
        self._changes_since_converging += 1
        latest = self.github.outbox[-1:]
        if fate == "delivered":
            self.run(self.simulation.deliver())
        elif fate == "overtaking":
            self.run(self.simulation.deliver(self.github.outbox[::-1]))
        elif fate == "lost":
            self.github.lose(latest)
        elif fate == "forgotten":
            self.simulation.forget(latest)


def explore(*, examples, steps):
    run_state_machine_as_test(
        Faults,
        settings=settings(
            max_examples=examples,
            stateful_step_count=steps,
            # The worker's timing is not part of an example, so shrinking would chase shadows.
            phases=[Phase.generate],
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_a_short_run_of_faults_converges():
    explore(examples=8, steps=30)


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_a_long_run_of_faults_converges():
    explore(examples=int(os.environ.get("HOOKSTATE_TEST_EXAMPLES", "150")), steps=50)


# Races too narrow for a short random run to meet. Each ends with the same checks as that run.


@pytest.fixture
async def simulation(tmp_path):
    async with simulating(tmp_path) as simulation:
        yield simulation


async def test_a_head_that_leaves_and_returns_ends_its_trigger(simulation):
    pull, [trigger] = simulation.pulls[0], await simulation.hookstate.triggers()
    for sha in (None, pull.head_sha):
        with simulation.changing():
            pull.push(sha=sha)

    await simulation.deliver(simulation.github.outbox[-1:])

    ended = (await simulation.hookstate.get(f"/v1/conflict-triggers/{trigger['id']}")).data
    assert ended["endReason"] == "head_moved"
    await simulation.converge()


@pytest.mark.parametrize("in_order", [True, False], ids=["in-order", "reversed"])
async def test_two_moves_in_one_second_are_both_recorded(simulation, in_order):
    pull = simulation.pulls[0]
    heads = [pull.head_sha]
    for same_second in (False, True):
        with simulation.changing(same_second=same_second):
            heads.append(pull.push())
    await simulation.hold("protection", "/graphql")
    simulation.lag(pull, reads=100)

    await simulation.deliver(simulation.github.outbox[:: 1 if in_order else -1])

    assert (await simulation.hookstate.pull(pull.repository, 1))["headSha"] == heads[-1]
    await simulation.converge()
    moves = await simulation.hookstate.head_moves(pull.repository, 1)
    assert [(move["before"], move["after"]) for move in moves] == list(itertools.pairwise(heads))


@pytest.mark.parametrize("in_order", [True, False], ids=["in-order", "reversed"])
async def test_a_tie_is_settled_even_if_the_read_that_it_asks_for_lags(simulation, in_order):
    pull = simulation.pulls[0]
    with simulation.changing():
        pull.label()
    with simulation.changing(same_second=True):
        pull.close()
    simulation.lag(pull)

    await simulation.deliver(simulation.github.outbox[:: 1 if in_order else -1])

    await simulation.converge()


async def test_late_news_and_lagging_reads_rewind_nothing(simulation):
    pull = simulation.pulls[0]
    for change in (pull.push, pull.push, pull.close):
        with simulation.changing():
            change()
    simulation.lag(pull)

    await simulation.deliver(simulation.github.outbox[::-1])
    await simulation.start("pulls")

    await simulation.converge()


async def test_merged_is_final_within_its_second(simulation):
    pull = simulation.pulls[1]
    head = pull.head_sha
    for change in (pull.push, lambda: pull.push(sha=head), pull.merge):
        with simulation.changing(same_second=True):
            change()
    await simulation.deliver(simulation.github.outbox[::-1])
    stored = await simulation.hookstate.pull(pull.repository, 2)
    assert (stored["state"], stored["headSha"]) == ("merged", head)

    simulation.lag(pull)
    await simulation.start("pulls")

    await simulation.converge()
    assert "pull_request.reopened" not in await simulation.hookstate.event_types()


async def test_a_read_does_not_overwrite_a_delivery_that_overtook_it(simulation):
    pull = simulation.pulls[0]
    with simulation.changing():
        pull.label()
    await simulation.hold("pulls", "/graphql")
    with simulation.changing(same_second=True):
        pull.close()
    await simulation.deliver(simulation.github.outbox[-1:])

    await simulation.release()

    assert "pull_request.reopened" not in await simulation.hookstate.event_types()
    await simulation.converge()


async def test_a_read_does_not_undo_a_permission_change_that_overtook_it(simulation):
    await simulation.hold("installations", "/app/installations")
    with simulation.changing():
        simulation.repositories[0].installation.accept(BUILD_PERMISSIONS)
    await simulation.deliver()
    await simulation.work()

    await simulation.converge()

    assert len(await simulation.hookstate.events(type="installation.permissions_changed")) == 1


async def test_a_delivery_recovered_late_does_not_undo_a_newer_one(simulation):
    for grant in GRANTS[1:]:
        with simulation.changing():
            simulation.repositories[0].installation.accept(grant)
        if grant is GRANTS[1]:
            simulation.github.lose()
    await simulation.deliver()

    await simulation.converge()

    assert len(await simulation.hookstate.events(type="installation.permissions_changed")) == 1


async def test_a_former_owner_cannot_remove_a_repository_or_return_from_deletion(simulation):
    [repo], (acme, labs) = simulation.repositories, simulation.github.live_installations()
    for change in (acme.suspend, acme.unsuspend, lambda: repo.transfer(labs, "site")):
        with simulation.changing():
            change()
    _, _, removal, *arrival = simulation.github.outbox
    await simulation.deliver(arrival)
    await simulation.deliver([removal])
    with simulation.changing():
        acme.uninstall()

    await simulation.deliver(simulation.github.outbox[::-1])

    await simulation.converge()
    removals = await simulation.hookstate.events(type="repository.removed")
    assert [event["installationId"] for event in removals] == [acme.id]


async def test_a_late_arrival_at_a_former_owner_now_suspended_is_undone(simulation):
    [repo], (acme, labs) = simulation.repositories, simulation.github.live_installations()
    with simulation.changing():
        repo.transfer(labs)
    _, arrival, _ = simulation.github.outbox
    simulation.github.forget(arrival)
    for change in (lambda: repo.transfer(acme), labs.suspend):
        with simulation.changing():
            change()
    await simulation.converge()

    await simulation.deliver([arrival])

    await simulation.converge()


async def test_a_transfer_to_a_suspended_installation_ends_access(simulation):
    [repo], (_, labs) = simulation.repositories, simulation.github.live_installations()
    with simulation.changing():
        labs.suspend()
        repo.transfer(labs)
    simulation.forget()

    await simulation.converge()
