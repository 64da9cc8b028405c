"""`hookstate reconcile`, through the installed command."""

import json
import math

from fixtures.github import faults


def runs(result):
    return [(run["job"], run["status"]) for run in json.loads(result.out)["data"]]


def readers(github):
    return {request.installation_id for request in github.requests if request.query}


async def test_beside_a_server_it_reads_only_what_is_named(start, github, repo):
    github.unknown_reads = 0
    with github.quietly():
        other = github.install("labs").add_repository("api")
    hookstate = await start(settle_seconds=0)
    repo.open_pull(conflicting=True)
    other.open_pull(conflicting=True)

    for scope, named in [
        ("--repo=ACME/web", repo),
        (f"--installation={other.installation.id}", other),
    ]:
        github.requests.clear()
        result = await hookstate.cli("reconcile", "pulls", scope, "--json")
        assert (result.code, runs(result)) == (0, [("pulls", "succeeded")])
        assert readers(github) == {named.installation.id}
        assert len(await hookstate.triggers(repository=named.full_name)) == 1


async def test_one_failing_installation_exits_1_and_the_rest_is_done(deployment, github, repo):
    labs = github.install("labs")
    github.fail(faults.status(422, "No luck"), installation=labs, times=math.inf)

    result = await deployment.run("reconcile", "protection", "--json")

    assert result.code == 1
    assert runs(result) == [("installations", "failed"), ("protection", "succeeded")]
    assert f"installation {labs.id}: GitHub answered 422: No luck" in result.err
    assert readers(github) == {repo.installation.id}


async def test_an_unknown_repository_is_named(deployment, repo):
    result = await deployment.run("reconcile", "pulls", "--repo", "acme/typo")
    [line] = result.err.splitlines()
    assert result.code != 0
    assert "acme/typo" in line


async def test_github_down(deployment, github):
    github.fail(faults.RESET, times=math.inf)
    result = await deployment.run("reconcile", "pulls")
    [line] = result.err.splitlines()
    assert result.code == 1
    assert "GitHub could not be reached" in line


async def test_no_credentials(deployment):
    result = await deployment.run("reconcile", APP_ID=None, PRIVATE_KEY=None)
    [line] = result.err.splitlines()
    assert result.code != 0
    assert "HOOKSTATE_APP_ID" in line
