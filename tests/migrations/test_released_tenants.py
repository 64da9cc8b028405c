"""Release 0.1.0 let links and history cross a transfer. After the upgrade they do not."""

import json

import aiohttp

from fixtures.process import Deployment
from tests.migrations.test_released_databases import released_command  # noqa: F401
from tests.support.harness import Gateway, serving

LINKS = {"blue": ["acme/web", "acme/api"], "green": ["labs"], "red": ["corp"], "reused": ["labs"]}


async def test_what_crossed_between_factories_is_cut(
    released_command,  # noqa: F811
    tmp_path,
    github,
    database_url,
):
    acme, labs = github.install("acme"), github.install("labs")
    web, api = acme.add_repository("web"), acme.add_repository("api")
    github.install_on_enterprise("corp", id=labs.account_id)
    corp_site = github.install("corp").add_repository("site")
    closed, moved = web.open_pull("abandoned"), web.open_pull("moved")
    closed.close()
    moved.push()
    settings = {"WEBHOOK_SECRET": github.webhook_secret, "DATABASE_URL": database_url}
    release = Deployment(tmp_path, released_command, **settings)
    key = await release.create_key("git.read", "factories.manage")
    async with release.server() as server, aiohttp.ClientSession() as session:
        github.webhook_url, old = server.webhook_url, Gateway(session, server.url, key)
        for name, links in LINKS.items():
            await old.put(f"/v1/factories/{name}", {"links": links})
        await old.request("DELETE", "/v1/factories/reused")
        await old.put("/v1/factories/reused", {})
        await github.deliver()
        acme.rename_account("apex")
        web.transfer(labs, "arrived")
        web.open_pull("after")
        await github.deliver()
        everything = await old.event_types()

    async with serving(tmp_path, github, reconciling=False, database_url=database_url) as new:

        async def seen_by(factory, path):
            headers = {"X-Outerlayer-App-Id": factory}
            return (await new.request("GET", f"/v1/{path}", headers=headers)).body

        async def reports(factory):
            found = (await seen_by(factory, "repositories/access"))["data"]
            return {report["repository"]: report["repositoryId"] for report in found}

        assert await new.event_types() == everything
        assert await reports("blue") == {"acme/web": None, "apex/api": api.id}
        assert (await new.get("/v1/factories/blue")).data["lapsedLinks"] == ["acme/web"]
        assert await reports("red") == {"corp/site": corp_site.id}
        for factory, own, foreign in [
            ("blue", "abandoned", ["labs", "arrived"]),
            ("green", "labs/arrived", ["apex", "abandoned", "corp"]),
            ("reused", "reused", ["labs"]),
        ]:
            feed = json.dumps(await seen_by(factory, "events"))
            assert [word for word in (own, *foreign) if word in feed] == [own]
        pulls = "repositories/labs/arrived/pulls"
        assert "error" in await seen_by("green", f"{pulls}/{closed.number}")
        assert (await seen_by("green", f"{pulls}/{moved.number}/head-moves"))["data"] == []
        assert len(await new.head_moves(web, moved.number)) == 1
