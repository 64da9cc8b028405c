"""Over random renames, transfers, relinks and delivery orders, no answer to a factory holds a
name, branch or commit from outside it."""

import json
import math
import random
import re
from collections import defaultdict
from itertools import chain, count, product

import pytest

from fixtures.github import faults
from hookstate.api.routing import ROUTES
from tests.support.harness import eventually

NAMES = ("web", "api", "docs", "site")
POLICY = ".outerlayer/policy.yaml"
MARK = re.compile(r"\borg\d+(?:/\w+)?|\b(?:topic|rules|policy|holder)-\d+|\b[0-9a-f]{40}\b")
PERMISSIONS = ("git.read", "reconcile.run", "conflicts.claim")
# Every route that such a key can read, so that a new one is covered too.
READS = [each.path for each in ROUTES if each.method == "GET" and each.permission in PERMISSIONS]
READS += [
    "/v1/conflict-triggers?state=all",
    "/",
    "/conflicts",
    "/events",
    "/reads",
    "/repositories",
    "/repositories/{owner}/{name}",
    "/repositories/{owner}/{name}/pulls",
    "/repositories/{owner}/{name}/pulls/{number}",
]
# What it was once linked to stays in the record of its own links and runs.
OWN_HISTORY = re.compile(r"/|/events|/v1/events|/v1/reconcile-runs.*")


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
        self._outage = github.fail(faults.status(500), times=0)
        self._logins, self._names = defaultdict(set), defaultdict(set)
        for _ in range(4):
            self.create()
            self.open_pull()
            self.push_policy()

    def note_what_is_current(self):
        for repo in self.repos:
            rulesets = [each.name for each in repo.rulesets]
            policy = repo.read(POLICY)
            files = [policy.decode(), repo.branches[repo.default_branch]] if policy else []
            heads = [(p.head_ref, p.head_sha) for p in repo.pulls.values() if p.state == "open"]
            # Late news can pair any login of the account with any name of this tenure.
            logins, names = self._logins[repo.account], self._names[repo.account, repo]
            logins.add(repo.account.login)
            names.add(repo.name)
            for mark in chain(map("/".join, product(logins, names)), *heads, rulesets, files):
                self.tenures_of[mark].add((repo.account, repo))
            for tenant in self.tenants:
                if repo.full_name in tenant.unclaimed_names:
                    tenant.tenures.add((repo.account, repo))
        for account in (each.account for each in self.installations):
            self._logins[account].add(account.login)
            tenures = {(account, None), *(each for each in self._names if each[0] is account)}
            for mark in (*self._logins[account], *(each.name for each in account.rulesets)):
                self.tenures_of[mark] |= tenures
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

    def add_ruleset(self):
        self.chance.choice(self.repos + self.installations).add_ruleset(self._fresh("rules-"))

    def push_policy(self):
        self.chance.choice(self.repos).push(files={POLICY: self._fresh("policy-")})

    def refuse_reads(self):
        self._outage.clear()
        refusal, of = faults.status(403, "Blocked"), self.chance.choice(self.installations)
        self._outage = self.github.fail(refusal, "/graphql", of, times=math.inf)

    def recover(self):
        self._outage.clear()

    async def claim(self, hookstate, tenant):
        """Any factory's conflict. The holder's name is the tenant's own secret."""
        holder, pick = self._fresh("holder-"), self.chance.random()
        tenant.typed.add(holder)
        self.tenures_of[holder] = set()
        if triggers := await hookstate.triggers():
            path = f"/v1/conflict-triggers/{triggers[int(pick * len(triggers))]['id']}/claim"
            self._check(tenant, path, await tenant.gateway.post(path, {"holder": holder}))

    async def deliver_some(self):
        outbox = self.github.outbox
        await self.github.deliver(self.chance.sample(outbox, self.chance.randint(0, len(outbox))))

    async def relink(self, hookstate, tenant):
        accounts = {each.login: each.account for each in self.installations}
        holders = {repo.full_name: repo for repo in self.repos}
        names = [*accounts, *holders, *(mark for mark in self.tenures_of if "/" in mark)]
        links = set(self.chance.sample(names, 2))
        self.recover()
        plane = min(links & holders.keys(), default=None)
        for each in (
            {"links": [], "controlPlane": None},
            {"links": sorted(links), "controlPlane": plane},
        ):
            assert (await hookstate.put(f"/v1/factories/{tenant.name}", each)).data
        tenant.typed |= links | {name.partition("/")[0] for name in links}
        tenant.accounts = {accounts[name] for name in links & accounts.keys()}
        tenant.tenures = {(holders[name].account, holders[name]) for name in links & holders.keys()}
        tenant.unclaimed_names = links - holders.keys()

    async def check(self, hookstate, tenant):
        """It asks for everything that there is, its own or not."""
        for path in await self._paths(hookstate):
            self._check(tenant, path, await tenant.gateway.get(path))
        for event in await tenant.gateway.events():
            if event["type"] != "factory.changed":
                self._check_body(tenant, event["type"], event)

    async def _paths(self, hookstate):
        paths = []
        for template in (each.replace("{path:.+}", POLICY) for each in READS):
            if "{id}" in template:
                listing = template.partition("/{id}")[0]
                every = {"state": "all"} if "triggers" in listing else {}
                things = await hookstate.every(listing, **every)
                paths += [template.format(id=each["id"]) for each in things]
            else:
                paths += [
                    template.format(owner=repo.account.login, name=repo.name, number=number)
                    for repo in self.repos
                    for number in repo.pulls or [1]
                ]
        return dict.fromkeys(paths)

    def _check(self, tenant, path, answer):
        assert answer.status != 500, path
        # That one repeats the name that was asked for.
        if answer.status != 404:
            self._check_body(tenant, path, answer.body)

    def _check_body(self, tenant, where, body):
        allowed = tenant.ever_allowed if OWN_HISTORY.fullmatch(where) else self._allowed(tenant)
        marks = set(MARK.findall(json.dumps(body))) & self.tenures_of.keys()
        foreign = marks - allowed - tenant.typed
        assert not foreign, f"{tenant.name} sees {foreign} in {where}: {body}"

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
    "seed", [1, *(pytest.param(n, marks=pytest.mark.soak) for n in range(2, 51))]
)
async def test_no_answer_holds_anything_from_outside_the_factory(start, github, seed):
    github.unknown_reads = 0
    chance = random.Random(seed)
    with github.quietly():
        world = World(github, chance)
    hookstate = await start(settle_seconds=0)
    for name in ("blue", "green"):
        gateway = await hookstate.tenant(name, permissions=PERMISSIONS, resolve_conflicts=True)
        world.tenants.append(Tenant(name, gateway))
        await world.relink(hookstate, world.tenants[-1])
    changes = [world.transfer, world.open_pull, world.move_or_close_pull, world.rename] * 3
    changes += [world.add_ruleset, world.push_policy, world.refuse_reads] * 2
    changes += [world.create, world.rename_account]

    for _ in range(6):
        for change in chance.choices(changes, k=5):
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
        await world.claim(hookstate, tenant)
        await world.check(hookstate, chance.choice(world.tenants))

    world.recover()
    await github.deliver(chance.sample(github.outbox, len(github.outbox)))
    await eventually(world.shows_each_its_own)
    await hookstate.idle(horizon=0)
    for tenant in world.tenants:
        await world.check(hookstate, tenant)
