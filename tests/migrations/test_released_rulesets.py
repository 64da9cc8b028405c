"""Rulesets that a release stored are the same ones afterwards, so the feed has nothing to tell."""

import aiohttp
import pytest

from fixtures.process import Deployment, app_settings
from tests.migrations.test_released_databases import released_command as released_command
from tests.support.harness import Gateway, serving


@pytest.mark.soak
async def test_an_upgrade_changes_no_ruleset(
    released_command, tmp_path, github, repo, database_url
):
    shared, own, gone = (
        repo.installation.add_ruleset(),
        repo.add_ruleset(approvals=2),
        repo.add_ruleset(),
    )
    release = Deployment(
        tmp_path, released_command, **app_settings(github), DATABASE_URL=database_url
    )
    key = await release.create_key("git.read", "reconcile.run")
    async with release.server() as server, aiohttp.ClientSession() as session:
        old = Gateway(session, server.url, key)
        await old.reconcile("installations")
        await old.reconcile("protection", repository=repo.full_name)
        gone.delete()
        await old.reconcile("protection", repository=repo.full_name)
        cursor = await old.cursor()

    async with serving(tmp_path, github, database_url=database_url) as new:
        acme = await new.tenant("acme", "acme")
        report = await acme.access(repo)
        assert report["status"] == "pass"
        assert [each["id"] for each in report["protection"]["rulesets"]] == [shared.id, own.id]
        assert (await acme.get(f"/v1/rulesets/{gone.id}")).data["state"] == "deleted"

        await new.reconcile("protection")

        assert [bool(each["rules"]) for each in await acme.every("/v1/rulesets")] == [True, True]
        told = await new.event_types(cursor=cursor)
        assert not [each for each in told if each.startswith(("ruleset.", "protection."))]
