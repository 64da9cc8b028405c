"""The main job, through the installed command and over HTTP."""

import json

import aiohttp
import pytest

from fixtures.process import Deployment, app_settings
from tests.support.harness import Gateway, eventually


@pytest.fixture
def deployment(tmp_path, github, database_url):
    return Deployment(tmp_path, **app_settings(github), DATABASE_URL=database_url)


async def test_a_conflict_is_found_and_ends_with_the_head_move(deployment, github, repo):
    key = await deployment.create_key()
    async with deployment.server(SETTLE_SECONDS=3) as server, aiohttp.ClientSession() as session:
        gateway = Gateway(session, server.url, key)
        github.webhook_url = server.webhook_url
        pull = repo.open_pull()
        await github.deliver()

        async def is_mergeable():
            return (await gateway.pull(repo, pull.number))["mergeability"] == "mergeable"

        await eventually(is_mergeable)
        repo.push("main", conflicts=[pull])
        assert await github.deliver() == [202]

        [trigger] = await eventually(gateway.triggers)
        assert trigger["repository"] == "acme/web"
        assert (trigger["headSha"], trigger["baseSha"]) == (pull.head_sha, repo.branches["main"])
        listed = await deployment.run("conflicts", "--json")
        assert [each["id"] for each in json.loads(listed.out)["data"]] == [trigger["id"]]

        pull.push(conflicting=False)
        assert await github.deliver() == [202, 202]
        assert await gateway.triggers() == []
        [ended] = await gateway.triggers(state="ended")
        assert (ended["id"], ended["endReason"]) == (trigger["id"], "head_moved")

        assert await server.stop() == 0
    log = server.log.read_text()
    assert "Traceback" not in log
    for secret in (key, github.webhook_secret, *(token.value for token in github.tokens)):
        assert secret not in log


async def test_reconcile_finds_everything_with_no_server_and_no_webhook(deployment, github, repo):
    with github.quietly():
        repo.open_pull(head_ref="clean")
        conflicting = repo.open_pull(head_ref="stale", conflicting=True)
        github.install("labs").add_repository("api").open_pull(conflicting=True)

    result = await deployment.run("reconcile", "--json")

    assert (result.code, result.err) == (0, "")
    assert {run["status"] for run in json.loads(result.out)["data"]} == {"succeeded"}
    triggers = json.loads((await deployment.run("conflicts", "--json")).out)["data"]
    assert sorted((each["repository"], each["pullRequest"]) for each in triggers) == [
        ("acme/web", conflicting.number),
        ("labs/api", 1),
    ]
