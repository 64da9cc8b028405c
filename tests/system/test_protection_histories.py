"""Over random changes to rules, with reads held back, no report passes that should not."""

import random

import pytest

from tests.support.simulation import simulating

pytestmark = pytest.mark.database

RULESET = "/repos/{owner}/{repo}/rulesets/{ruleset_id}"


def binds_the_app(repo):
    rulesets = repo.active_rulesets(repo.default_branch)
    classic = repo.classic.get(repo.default_branch)
    return any(each.bypass == "never" for each in rulesets) or bool(classic and not classic.exempt)


def change_rules(choose, repos):
    repo = choose(repos)
    change = choose(["add", "bypass", "bypass", "enforcement", "reach", "delete", "classic"])
    ruleset = choose(repo.rulesets + repo.account.rulesets or [None])
    if change == "classic":
        repo.unprotect() if repo.classic else repo.protect(exempt=choose([True, False]))
    elif change == "add" or ruleset is None:
        choose([repo, repo.installation]).add_ruleset(bypass=choose(["never", "always"]))
    elif change == "bypass":
        ruleset.edit(bypass="always" if ruleset.bypass == "never" else "never")
    elif change == "enforcement":
        ruleset.edit(enforcement="disabled" if ruleset.enforcement == "active" else "active")
    elif change == "reach" and ruleset.repository is None:
        ruleset.edit(only=[each for each in ruleset.only or repos if each is not repo])
    else:
        ruleset.delete()


@pytest.mark.parametrize(
    ("seed", "steps"),
    [(0, 12), *(pytest.param(n, 30, marks=pytest.mark.soak) for n in range(1, 9))],
)
async def test_a_pass_is_never_older_than_the_last_delivery(tmp_path, seed, steps):
    choose = random.Random(seed).choice
    async with simulating(tmp_path) as simulation:
        github, hookstate = simulation.github, simulation.hookstate
        [web] = simulation.repositories
        repos = [web, web.installation.add_repository("api")]

        async def passing():
            reports = await hookstate.every("/v1/repositories/access", status="pass")
            return {github.repositories[each["repositoryId"]] for each in reports}

        for step in range(steps):
            if held := choose([None, "/graphql", RULESET]):
                await simulation.hold("protection", held)
            for _ in range(choose([1, 2])):
                with simulation.changing(same_second=choose([True, False])):
                    change_rules(choose, repos)
            await simulation.deliver(github.outbox[:: choose([1, -1])])
            for go_on in simulation.work, simulation.release:
                assert await passing() <= set(filter(binds_the_app, repos)), step
                await go_on()
            if step % 3 == 2:
                await simulation.drain()
                assert await passing() == set(filter(binds_the_app, repos)), step
