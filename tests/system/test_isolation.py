"""Over random renames, transfers, relinks and delivery orders, no answer to a factory holds a
name, branch or commit from outside it."""

import json
import random
import re
from collections import defaultdict
from itertools import chain, count, product

import pytest

from tests.support.harness import eventually

NAMES = ("web", "api", "docs", "site")
MARK = re.compile(r"\borg\d+/\w+|topic-\d+|\b[0-9a-f]{40}\b")
LISTS = (
    "/v1/repositories/access",
    "/v1/conflict-triggers?state=all",
    "/v1/installations",
    "/v1/rulesets",
    "/conflicts",
    "/reads",
    "/repositories",
)
# What it was once linked to stays in the record of its own links and runs.
WITH_OWN_HISTORY = ("/", "/events", "/v1/reconcile-runs", "/v1/events?type=factory.changed")


class Tenant:
    """A factory, and what it has a right to. A tenure is a repository's time in one account."""

    def __init__(self, name, gateway):
        self.name, self.gateway = name, gateway
        self.accounts, self.tenures, self.unclaimed_names = set(), set(), set()
        self.typed, self.ever_allowed = set(), set()

    def has(self, account, repo):
        return account in self.accounts or (account, repo) in self.tenures


class World:
    def __init__(self, github, chance):
        self.github, self.chance, self._numbers = github, chance, count()
        self.installations = [github.install(self._fresh("org")) for _ in range(3)]
        self.repos, self.tenants = [], []
        # For each name, branch and commit, the tenures in which it was current.
        self.tenures_of = defaultdict(set)
        self._logins, self._names = defaultdict(set), defaultdict(set)
        for _ in range(4):
            self.create()
            self.open_pull()

    def note_what_is_current(self):
        for repo in self.repos:
            heads = [(p.head_ref, p.head_sha) for p in repo.pulls.values() if p.state == "open"]
            # Late news can pair any login of the account with any name of this tenure.
            logins, names = self._logins[repo.account], self._names[repo.account, repo]
            logins.add(repo.account.login)
            names.add(repo.name)
            for mark in chain(map("/".join, product(logins, names)), *heads):
                self.tenures_of[mark].add((repo.account, repo))
            for tenant in self.tenants:
                if repo.full_name in tenant.unclaimed_names:
                    tenant.tenures.add((repo.account, repo))
        for tenant in self.tenants:
            tenant.ever_allowed |= self._allowed(tenant)

    def _allowed(self, tenant):
        return {
            mark
            for mark, tenures in self.tenures_of.items()
            if any(tenant.has(*tenure) for tenure in tenures)
        }

    def create(self):
        installation = self.chance.choice(self.installations)
        name, private = self._free_name(installation), self.chance.random() < 0.5
        self.repos.append(installation.add_repository(name, private=private))

    def rename(self):
        repo = self.chance.choice(self.repos)
        repo.rename(self._free_name(repo.installation))

    def rename_account(self):
        self.chance.choice(self.installations).rename_account(self._fresh("org"))

    def transfer(self):
        repo = self.chance.choice(self.repos)
        to = self.chance.choice([each for each in self.installations if each != repo.installation])
        repo.transfer(to, self._free_name(to))

    def open_pull(self):
        conflicting = self.chance.random() < 0.7
        self.chance.choice(self.repos).open_pull(self._fresh("topic-"), conflicting=conflicting)

    def move_or_close_pull(self):
        if pulls := [p for repo in self.repos for p in repo.pulls.values() if p.state == "open"]:
            pull = self.chance.choice(pulls)
            self.chance.choice([pull.push, pull.push, pull.close])()

    async def deliver_some(self):
        outbox = self.github.outbox
        await self.github.deliver(self.chance.sample(outbox, self.chance.randint(0, len(outbox))))

    async def relink(self, hookstate, tenant):
        accounts = {each.login: each.account for each in self.installations}
        holders = {repo.full_name: repo for repo in self.repos}
        names = [*accounts, *holders, *(mark for mark in self.tenures_of if "/" in mark)]
        links = set(self.chance.sample(names, 2))
        for each in ([], sorted(links)):
            assert (await hookstate.put(f"/v1/factories/{tenant.name}", {"links": each})).data
        tenant.typed |= links
        tenant.accounts = {accounts[name] for name in links & accounts.keys()}
        tenant.tenures = {(holders[name].account, holders[name]) for name in links & holders.keys()}
        tenant.unclaimed_names = links - holders.keys()

    async def check(self, tenant):
        gateway = tenant.gateway
        answers = {e["id"]: e for e in await gateway.events() if e["type"] != "factory.changed"}
        for path in LISTS + WITH_OWN_HISTORY:
            answer = await gateway.request("GET", path)
            assert answer.status == 200, path
            answers[path] = answer.body
        for name in {report["repository"] for report in answers[LISTS[0]]["data"]}:
            paths = [
                f"/repositories/{name}",
                f"/repositories/{name}/pulls",
                f"/v1/repositories/{name}/pulls",
            ]
            for number in range(1, 1 + max(len(repo.pulls) for repo in self.repos)):
                pull = f"/repositories/{name}/pulls/{number}"
                paths += [pull, f"/v1{pull}", f"/v1{pull}/head-moves"]
            answers |= {path: (await gateway.get(path)).body for path in paths}

        now, ever = self._allowed(tenant) | tenant.typed, tenant.ever_allowed | tenant.typed
        for where, answer in answers.items():
            marks = set(MARK.findall(json.dumps(answer))) & self.tenures_of.keys()
            foreign = marks - (ever if where in WITH_OWN_HISTORY else now)
            assert not foreign, f"{tenant.name} sees {foreign} in {where}: {answer}"

    async def shows_each_its_own(self):
        for tenant in self.tenants:
            reports = await tenant.gateway.every("/v1/repositories/access")
            shown = {report["repository"] for report in reports if report["status"] != "fail"}
            own = {repo.full_name for repo in self.repos if tenant.has(repo.account, repo)}
            if not (shown == own or (tenant.unclaimed_names and shown <= own)):
                return False
        return True

    def _free_name(self, installation):
        """From a few, so that names change hands."""
        taken = {repo.name for repo in self.repos if repo.account is installation.account}
        return self.chance.choice([n for n in NAMES if n not in taken] or [self._fresh("r")])

    def _fresh(self, prefix):
        return f"{prefix}{next(self._numbers)}"


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 50))]
)
async def test_no_answer_holds_anything_from_outside_the_factory(start, github, seed):
    github.unknown_reads = 0
    chance = random.Random(seed)
    with github.quietly():
        world = World(github, chance)
    hookstate = await start(settle_seconds=0)
    for name in ("blue", "green"):
        gateway = await hookstate.tenant(name, permissions=("git.read", "reconcile.run"))
        world.tenants.append(Tenant(name, gateway))
        await world.relink(hookstate, world.tenants[-1])
    changes = [world.transfer, world.open_pull, world.move_or_close_pull, world.rename] * 3
    changes += [world.create, world.rename_account]

    for _ in range(6):
        for change in chance.choices(changes, k=4):
            world.note_what_is_current()
            change()
        world.note_what_is_current()
        tenant = chance.choice(world.tenants)
        if chance.random() < 0.4:
            await world.relink(hookstate, tenant)
            world.note_what_is_current()
        job = chance.choice(["pulls", "protection", "installations"])
        assert (await tenant.gateway.post("/v1/reconcile-runs", {"job": job})).status == 202
        await world.deliver_some()
        await world.check(chance.choice(world.tenants))

    await github.deliver(chance.sample(github.outbox, len(github.outbox)))
    await eventually(world.shows_each_its_own)
    await hookstate.idle(horizon=0)
    for tenant in world.tenants:
        await world.check(tenant)
