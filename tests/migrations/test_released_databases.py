"""What a release stored opens whole. The release itself, taken from git's history, writes it."""

import json
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from fixtures.process import Deployment, app_settings
from tests.support.forked import ForkedDeployment
from tests.support.harness import Gateway, eventually, new_database, serving

RELEASES = {"0001": "35d18c3"}
LISTS = ("conflict-triggers?state=all", "installations", "repositories/acme/web/pulls", "events")
PERMISSIONS = ("git.read", "factories.manage", "reconcile.run")


@pytest.fixture(params=RELEASES)
def released_command(request, tmp_path):
    packages = ("hookstate", "ingest", "reconcile", "store")
    archive = subprocess.run(
        ["git", "archive", RELEASES[request.param], *packages],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip("needs a clone with its history")
    source = tmp_path / "release"
    source.mkdir()
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    start = f"import sys; sys.path.insert(0, {str(source)!r}); import hookstate.cli as c; c.main()"
    return sys.executable, "-c", start


def as_far_as(new, old):
    """`new` without the fields that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: as_far_as(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_far_as, new, old, strict=True))
    return new


async def answers(gateway):
    return {path: await gateway.every(f"/v1/{path}") for path in LISTS}


async def test_a_database_and_its_backup_open_whole_and_their_triggers_get_proved(
    released_command, tmp_path, github, repo, database_url
):
    github.unknown_reads = 0
    repo.add_ruleset()
    real, moved, false = (repo.open_pull(conflicting=each) for each in (True, True, False))
    false.keep_saying("CONFLICTING")
    github.forget()
    in_place, restored, file = tmp_path / "in-place", tmp_path / "restored", tmp_path / "backup.db"
    for folder in (in_place, restored):
        folder.mkdir()
    release = Deployment(
        in_place,
        released_command,
        **app_settings(github),
        DATABASE_URL=database_url,
        SETTLE_SECONDS=0,
    )
    key = await release.create_key(*PERMISSIONS)
    async with release.server() as server, aiohttp.ClientSession() as session:
        github.webhook_url, old = server.webhook_url, Gateway(session, server.url, key)
        blue = {"links": ["acme/web"], "resolveConflicts": True}
        assert (await old.put("/v1/factories/blue", blue)).status == 200
        await eventually(lambda: has_triggers(old, 3))
        cursor = await old.cursor()
        moved.close()
        [closing] = github.outbox
        await github.deliver()
        for job in ("installations", "protection", "pulls"):
            await old.reconcile(job)
        blue_key = await release.create_key(factory="blue")
        expected = [await answers(each) for each in (old, Gateway(session, server.url, blue_key))]
        since_cursor = await old.events(cursor=cursor)
        live = {each["pullRequest"]: each for each in await old.triggers()}
    assert (await release.run("backup", file)).code == 0
    assert live.keys() == {real.number, false.number}

    other_url = new_database()
    restoring = await ForkedDeployment(restored, DATABASE_URL=other_url).run("restore", file)
    assert restoring.code == 0, restoring.err

    for folder, url in ((in_place, database_url), (restored, other_url)):
        async with serving(folder, github, database_url=url, reconciling=False) as new:
            found = [await answers(new.with_key(each)) for each in (key, blue_key)]
            assert as_far_as(found, expected) == expected
            assert as_far_as(await new.events(cursor=cursor), since_cursor) == since_cursor != []
            shown = await new.cli("deliveries", "show", closing.guid, "--json")
            assert json.loads(shown.out)["data"]["payload"] == closing.payload
            assert await github.deliver(closing) == [200]

        async with serving(folder, github, database_url=url) as new:
            await eventually(lambda: has_triggers(new, 1))
            await new.idle()
            [proved] = await new.triggers()
            assert (proved["id"], proved["conflictingFiles"]) == (
                live[real.number]["id"],
                real.conflicting_files,
            )
            assert (await new.with_key(blue_key).verify(proved)).status == 200
            assert (await new.with_key(blue_key).verify(live[false.number])).status == 409


async def has_triggers(gateway, count):
    return len(await gateway.triggers()) == count
