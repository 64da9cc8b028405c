"""The service beside a simulated GitHub, on a clock that moves only when told to.

A simulation remembers all that was ever true on GitHub, and holds every event against that.
"""

import asyncio
import itertools
import time
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime

import sqlalchemy as sa

from fixtures.github import BUILD_PERMISSIONS, GitHub, faults
from store.apply.pull_order import API_LAG_SECONDS
from store.db.records import table
from store.findings import AWAITING_A_READ
from store.queue import clock_jumps
from store.tables.queue import Work
from store.vocabulary import HOUR
from tests.support.feed_replica import (
    CONFLICT,
    PULL,
    FeedReplica,
    differences,
    pick,
    pull_on_github,
    shown,
    unequal,
    without,
)
from tests.support.harness import new_database, serving

WITH_RULESET_EVENTS = BUILD_PERMISSIONS | {"administration": "read"}
# How long the simulated API may go on giving stale and lagging answers.
MISLEADS_FOR_SECONDS = API_LAG_SECONDS / 2
MOST_PAUSES = 20
TOLD = ("at", "source", "type", "installationId", "repository")

_WORK = sa.select(table(Work))


class StillClock:
    """A wall clock that stands still: ties are certain, waits are free, load changes nothing."""

    def __init__(self):
        self._second = int(time.time())
        self._calls = itertools.count()
        self.error = 0

    def __call__(self):
        return self._second + next(self._calls) / 1e6

    def as_the_service_sees_it(self):
        return self() + self.error

    def advance(self, seconds):
        self._second += int(seconds)


@asynccontextmanager
async def simulating(folder):
    clock = StillClock()
    async with GitHub(webhook_secret="a secret for tests") as github:
        # Not 0, which would detach GitHub's clock from the machine's.
        github.tick, github.machine_time = 1e-9, clock
        github.app_permissions = dict(WITH_RULESET_EVENTS)
        with github.quietly():
            web = github.install("acme").add_repository("web")
            web.open_pull("stale", conflicting=True)
            web.open_pull("clean")
            github.install("labs")
        async with serving(
            folder, github, database_url=new_database(), clock=clock.as_the_service_sees_it
        ) as hookstate:
            simulation = Simulation(clock, github, hookstate)
            await simulation.begin()
            try:
                yield simulation
            finally:
                for event in simulation.feed.events:  # shown only when a test fails
                    print(*(event[field] for field in TOLD))


class Simulation:
    def __init__(self, clock, github, hookstate):
        self.clock, self.github, self.hookstate = clock, github, hookstate
        self.feed = FeedReplica()
        self.sent = []
        # Whether something has happened that neither a webhook nor the delivery log will tell.
        self.needs_sweep = False
        self._gate = None
        self._misleading_until = {}
        self._versions = defaultdict(list)
        # For each pull request, the latest `updated_at` that the store is known to have reached.
        self._reached = defaultdict(int)
        self._unchecked = []
        self._owners = defaultdict(set)
        self._denials = []

    @property
    def repositories(self):
        return list(self.github.repositories.values())

    @property
    def pulls(self):
        return [pull for repo in self.repositories for pull in repo.pulls.values()]

    async def begin(self):
        self._remember()
        await self.hookstate.put("/v1/factories/default", {"resolveConflicts": True})
        while len((await self.hookstate.get("/v1/reconcile-runs")).data) < 4:
            await asyncio.sleep(0.005)
        await self.converge()

    # GitHub

    @contextmanager
    def changing(self, *, same_second=False):
        if not same_second:
            self.wait(1)
        yield
        self._remember()

    def wait(self, seconds):
        self.clock.advance(seconds)
        for pull, until in list(self._misleading_until.items()):
            if self.clock() >= until:
                pull.lag(0)
                pull.repeat_stale(0)
                del self._misleading_until[pull]

    def lag(self, pull, reads=2):
        pull.lag(reads)
        # With no webhook to hold it against, a lagging listing cannot be told from a true one.
        holder = pull.repository.installation
        self.needs_sweep |= holder is None or holder.suspended
        self._misleading_until[pull] = self.clock() + MISLEADS_FOR_SECONDS

    def repeat_stale(self, pull, reads=2):
        pull.repeat_stale(reads)
        self._misleading_until[pull] = self.clock() + MISLEADS_FOR_SECONDS

    def keep_saying(self, pull, answer):
        """Until the next `converge`, however long that takes. Only a sweep outlasts it."""
        pull.keep_saying(answer)
        self.needs_sweep = True

    def deny_once(self, route):
        self._denials.append(self.github.fail(faults.status(404), route))
        self.needs_sweep = True

    def heads_of(self, pull):
        return [version["headSha"] for _, version in self._versions[_key(pull)]]

    def _remember(self):
        for repo in self.repositories:
            self._owners[repo.id].add(repo.account.id)
        for pull in self.pulls:
            self._versions[_key(pull)].append((pull.updated_at, pull_on_github(pull)))

    # Deliveries

    async def deliver(self, deliveries=None):
        deliveries = list(self.github.outbox if deliveries is None else deliveries)
        for delivery in deliveries:
            [status] = await self.github.deliver(delivery)
            assert status == (200 if delivery in self.sent else 202), (status, delivery)
            self.sent.append(delivery)
        self._unchecked += deliveries

    def forget(self, deliveries=None):
        self.github.forget(deliveries)
        self.needs_sweep = True

    # Reads

    async def start(self, job):
        assert (await self.hookstate.post("/v1/reconcile-runs", {"job": job})).status == 202

    async def verify(self, trigger):
        """A yes must be about the head and the base as they are now, and those must conflict."""
        answer = await self.hookstate.verify(trigger)
        assert answer.status in (200, 409, 503), answer.body
        if answer.status == 200:
            self._check_proved(answer.data)
            repo = self.github.repositories[trigger["repositoryId"]]
            pull = repo.pulls[trigger["pullRequest"]]
            tips = pull.head_tip, repo.branches[answer.data["baseRef"]]
            assert (answer.data["headSha"], answer.data["baseSha"]) == tips, answer.data
            assert not any((repo.archived, pull.hidden, repo.installation.suspended)), answer.data

    async def jump_ahead_and_back(self, seconds):
        """Only the service's clock is wrong, and only for a moment."""
        # Only a right clock can tell for how long a lagging read may be doubted.
        self.wait(MISLEADS_FOR_SECONDS + 1)
        self.clock.error = seconds
        await self.start("installations")
        await self.work()
        self.clock.error = 0
        await clock_jumps.mend(self.hookstate.store)  # as its timer would, within a minute

    async def hold(self, job, route):
        """Start a job, and keep back the answer to its first call of `route`."""
        await self.release()
        self._gate = self.github.hold(route)
        await self.start(job)
        await self.work()

    async def release(self):
        if self._gate:
            self._gate.clear()
            self._gate.release()
            self._gate = None
        await self.work()

    async def work(self):
        """Let the worker do all that is due, bar a held read. Returns what is left for later."""
        await self.hookstate.store.write(lambda tx: None)  # it cannot hear the clock move
        async with asyncio.timeout(30):
            while True:
                queue = await self.hookstate.store.read(lambda db: db.records(Work, _WORK))
                leases = {work.lease for work in queue if work.lease}
                is_due = any(work.due_at <= self.clock.as_the_service_sees_it() for work in queue)
                if not is_due and len(leases) <= (self._gate.hits if self._gate else 0):
                    return queue
                await asyncio.sleep(0.005)

    async def drain(self):
        for _ in range(MOST_PAUSES):
            if not (queue := await self.work()):
                return
            pause = min(work.due_at for work in queue) - self.clock()
            assert pause < HOUR, f"stuck in the future: {queue}"
            self.wait(max(API_LAG_SECONDS, pause) + 1)
        raise AssertionError(f"the work never ends: {queue}")

    # Checks

    async def check(self):
        """What must hold at every moment. Returns what the API shows."""
        await self._follow()
        for delivery in self._unchecked:
            if delivery.event == "pull_request":
                self._check_visible(delivery.payload)
        self._unchecked.clear()
        # The lists take several requests, and are one moment only if no event came between.
        state = await shown(self.hookstate)
        while await self._follow():
            state = await shown(self.hookstate)
        untold = unequal(without("mergeability", state), self.feed.state())
        assert not untold, f"(stored, in the feed): {untold}"
        for key, trigger in self.feed.triggers.items():
            pull = state.get(("pull", *key))
            assert pull, f"live with no open pull request: {trigger}"
            assert pick(trigger, CONFLICT) == pick(pull, CONFLICT), (trigger, pull)
        return state

    async def converge(self):
        """Sweeps would hide a fault in the order rules, so they run only where nothing else can."""
        while self._denials:
            self._denials.pop().clear()
        for pull in self.pulls:
            pull.keep_saying("UNKNOWN", reads=0)
            pull.hidden = False
            if pull.state == "open" and pull.head_tip != pull.head_sha:
                with self.changing():
                    pull.catch_up()
        await self.deliver()
        await self.release()
        if lost := [
            each.delivery for each in self.github.attempts if each.delivery not in self.sent
        ]:
            await self.start("deliveries")
            await self.work()
            self.sent += lost
            self._unchecked += lost
        await self.drain()
        if self.needs_sweep:
            self.needs_sweep = False
            self.wait(API_LAG_SECONDS + 1)
            for job in ("installations", "protection", "pulls"):
                await self.start(job)
            await self.drain()
        wrong = differences(await self.check(), self.github)
        assert not wrong, f"(stored, on GitHub): {wrong}"
        for report in await self.hookstate.every("/v1/repositories/access"):
            unread = AWAITING_A_READ & {finding["code"] for finding in report["findings"]}
            assert not unread, f"never read: {report}"
        health = await self.hookstate.health()
        assert [each for each in health["dependencies"] if each["status"] != "healthy"] == []

    async def _follow(self):
        events = await self.feed.follow(self.hookstate)
        for event in events:
            data = event["data"]
            if event["type"].startswith("pull_request."):
                self._check_not_rewound((data["repositoryId"], data["number"]), data)
            elif event["type"] == "conflict.detected":
                self._check_proved(data)
        return events

    def _check_proved(self, trigger):
        repo = self.github.repositories[trigger["repositoryId"]]
        truly = repo.conflicts(trigger["headSha"], trigger["baseSha"])
        assert trigger["conflictingFiles"] == truly != [], f"(claimed, true): {trigger}, {truly}"

    def _check_visible(self, payload):
        key = payload["repository"]["id"], payload["pull_request"]["number"]
        if len(self._owners[key[0]]) > 1:
            return  # a delivery from across a transfer only asks for a read
        at = datetime.fromisoformat(payload["pull_request"]["updated_at"]).timestamp()
        self._reached[key] = max(self._reached[key], at)
        self._check_not_rewound(key, self.feed.pulls[key])

    def _check_not_rewound(self, key, stored):
        """Field by field, since changes within one second have no order."""
        since = [(at, version) for at, version in self._versions[key] if at >= self._reached[key]]
        for field in PULL:
            times = [at for at, version in since if version[field] == stored[field]]
            assert times, f"{field} went back to an older value: {stored}"
            self._reached[key] = max(self._reached[key], times[0])


def _key(pull):
    return pull.repository.id, pull.number
