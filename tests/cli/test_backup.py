"""Backups carry a deployment whole, and a restore never passes in silence."""

import asyncio
import shutil
import stat

import pytest

from store import backup
from store.database import open_store
from store.db.records import LAYOUTS
from store.errors import Invalid
from tests.support.forked import ForkedDeployment
from tests.support.harness import eventually, serving


async def state(gateway):
    paths = ("conflict-triggers?state=all", "installations", "repositories/access", "factories")
    return [await gateway.every(f"/v1/{path}") for path in paths], await gateway.events()


async def test_a_move_keeps_keys_triggers_the_feed_and_cursors(
    tmp_path, github, repo, database_url
):
    """From SQLite, to the database that the tests run on."""
    old, new, file = tmp_path / "old", tmp_path / "new", tmp_path / "backup.db"
    for folder in (old, new):
        folder.mkdir()
    github.unknown_reads = 0
    repo.add_ruleset()
    pull = repo.open_pull(conflicting=True)
    async with serving(old, github, settle_seconds=0) as before:
        await before.swept()
        cursor = await before.cursor()
        pull.push()
        await github.deliver()
        await before.idle()
        tenant = await before.tenant("blue", "acme/web", "labs", resolve_conflicts=True)
        assert (await before.cli("backup", file)).code == 0
        expected, since_cursor = await state(before), await tenant.events(cursor=cursor)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    restored = await ForkedDeployment(new, DATABASE_URL=database_url).run("restore", file)
    assert restored.code == 0, restored.err

    async with serving(new, github, database_url=database_url, settle_seconds=0) as after:
        assert await state(after.with_key(before.key)) == expected
        tenant = after.with_key(tenant.key)
        assert await tenant.events(cursor=cursor) == since_cursor != []
        assert (await tenant.verify((await tenant.triggers())[0])).status == 200
        assert await github.deliver([github.attempts[-1].delivery]) == [200]


async def test_a_cursor_newer_than_the_backup_gets_410_for_good(conflict, github, repo, tmp_path):
    hookstate, pull, trigger = conflict
    file = tmp_path / "backup.db"
    await backup.back_up(hookstate.store, file)
    older = await hookstate.cursor()
    pull.close()
    await github.deliver()
    newer = await hookstate.cursor()

    await backup.restore(hookstate.store, file, tmp_path)
    for number in range(5):
        await hookstate.put(f"/v1/factories/f{number}", {})

    assert (await hookstate.get("/v1/events", cursor=newer)).refusal == (410, "cursor_expired")
    assert (
        await hookstate.event_types(cursor=older, type="factory.changed") == ["factory.changed"] * 5
    )
    assert (await hookstate.verify(trigger)).error["endReason"] == "closed"


@pytest.mark.parametrize("by", ["hookstate backup", "cp"])
async def test_so_it_does_when_a_copy_is_put_into_place_by_hand(github, tmp_path, by):
    original, copy = tmp_path / "original", tmp_path / "copy"
    (copy / "data").mkdir(parents=True)
    async with serving(original, github, reconciling=False) as hookstate:
        for name in ("early", "kept"):
            await hookstate.put(f"/v1/factories/{name}", {})
        older = await hookstate.cursor()
        await backup.back_up(hookstate.store, copy / "data/hookstate.db")
    if by == "cp":
        shutil.copytree(original / "data", copy / "data", dirs_exist_ok=True)
    async with serving(original, github, reconciling=False) as hookstate:
        await hookstate.put("/v1/factories/lost", {})
        newer = await hookstate.cursor()

    async with serving(copy, github, reconciling=False) as hookstate:
        for name in ("first", "second"):
            assert (await hookstate.get("/v1/events", cursor=newer)).status == 410
            await hookstate.put(f"/v1/factories/{name}", {})
        assert (await hookstate.get("/v1/events", cursor=newer)).status == 410
        assert len(await hookstate.events(cursor=older)) == 2


async def test_a_restore_gives_back_nothing_that_was_taken_away(start, tmp_path):
    hookstate, file = await start(reconciling=False), tmp_path / "backup.db"
    blue = await hookstate.tenant("blue", "acme", "labs", resolve_conflicts=True)
    deleted = await hookstate.tenant("deleted", "docs", resolve_conflicts=True)
    untouched = await hookstate.tenant("untouched", "site", resolve_conflicts=True)
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    await hookstate.put("/v1/factories/keyless", {"resolveConflicts": True})
    await backup.back_up(hookstate.store, file)
    await hookstate.request("DELETE", "/v1/factories/keyless")
    await hookstate.put("/v1/factories/blue", {"links": ["acme"], "resolveConflicts": False})
    await hookstate.put("/v1/factories/default", {"resolveConflicts": False})
    [key] = await hookstate.every("/v1/factories/blue/keys")
    await hookstate.request("DELETE", f"/v1/factories/blue/keys/{key['id']}")
    await hookstate.request("DELETE", "/v1/factories/deleted")

    restored = await hookstate.cli("restore", file, "--force")

    factories = await hookstate.every("/v1/factories")
    assert {each["name"]: (each["links"], each["resolveConflicts"]) for each in factories} == {
        "blue": (["acme"], False),
        "default": ([], False),
        "deleted": (["docs"], False),
        "keyless": ([], False),
        "untouched": (["site"], True),
    }
    statuses = [(await each.get("/v1/installations")).status for each in (blue, deleted, untouched)]
    assert statuses == [401, 401, 200]
    assert f"key {key['id']} (blue) stays revoked" in restored.out
    assert "labs stays unlinked from factory blue" in restored.out


async def test_a_backup_under_load_is_one_moment(start, github, repo, tmp_path):
    hookstate = await start(reconciling=False)
    pull = repo.open_pull(from_fork=True)
    for _ in range(150):
        pull.push()
    load = asyncio.create_task(github.deliver())
    files = []
    while not load.done():
        files.append(tmp_path / f"{len(files)}.db")
        await backup.back_up(hookstate.store, files[-1])

    for file in files:
        async with open_store(file) as copy:
            counts = await copy.read(count_rows)
        assert (
            max(0, counts["deliveries"] - 1) == counts["head_moves"] == max(0, counts["events"] - 2)
        )


def count_rows(db):
    tables = [layout.table for layout in LAYOUTS.values()]
    return {table.name: len(db.rows(table.select())) for table in tables}


async def test_nothing_is_overwritten_unasked(deployment, tmp_path, database_url):
    file = tmp_path / "backup.db"
    assert (await deployment.run("backup", file)).code == 0
    assert "--force" in (await deployment.run("backup", file)).err

    async def is_served():
        async with open_store(database_url or tmp_path / "data/hookstate.db") as store:
            return await store.backend.is_served()

    async with deployment.server():
        await eventually(is_served)
        assert "a server is running" in (await deployment.run("restore", file)).err
    await deployment.create_key()
    assert "holds data" in (await deployment.run("restore", file)).err
    assert (await deployment.run("restore", file, "--force")).code == 0
    assert "No keys" in (await deployment.run("keys", "list")).out


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda _: b"notes", lambda whole: whole[:20_000]]
)
async def test_a_damaged_backup_changes_nothing(hookstate, tmp_path, damage):
    file = tmp_path / "backup.db"
    await backup.back_up(hookstate.store, file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(Invalid, match=r"backup\.db is"):
        await backup.restore(hookstate.store, file, tmp_path)
    assert len(await hookstate.every("/v1/repositories/access")) == 1
