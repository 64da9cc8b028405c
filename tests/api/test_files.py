"""Watched files: what the default branch says, and never from before an acknowledged push."""

import asyncio
import math
from urllib.parse import quote

import pytest

from fixtures.github import BUILD_PERMISSIONS, faults, git
from reconcile.github.watched_files import LARGEST_FILE_BYTES
from store.apply.pull_order import API_LAG_SECONDS
from tests.support.clock import MovableClock

POLICY = ".outerlayer/policy.yaml"
ODD = 'docs/"é" {a} #1?.txt'


@pytest.fixture
def clock(github):
    github.machine_time = MovableClock()
    return github.machine_time


@pytest.fixture
async def hookstate(start, github, repo, clock):
    with github.quietly():
        repo.push(files={POLICY: "first\n"})
    return await start(watched_files=(POLICY, ODD))


async def read(gateway, repo, path=POLICY):
    return await gateway.get(f"/v1/repositories/{repo.full_name}/files/{quote(path)}")


async def text(gateway, repo):
    return (await read(gateway, repo)).data["text"]


async def changes(gateway, **params):
    events = await gateway.events(type="file.changed", **params)
    return [(each["data"]["before"], each["data"]["after"], each["initial"]) for each in events]


def blob(content):
    return git.file(content).oid


def asks_for_files(request):
    return request.query.startswith("query Files(")


async def test_a_file_is_read_once_and_again_after_each_move(hookstate, github, repo):
    github.requests.clear()
    first, missing = (await read(hookstate, repo)).data, (await read(hookstate, repo, ODD)).data
    common = {"commitSha": repo.branches["main"], "checkedAt": first["checkedAt"]}
    assert first == {
        "path": POLICY,
        "exists": True,
        "text": "first\n",
        "blobSha": blob("first\n"),
        **common,
    }
    assert missing == {"path": ODD, "exists": False, "text": None, "blobSha": None, **common}
    assert (await read(hookstate, repo, "README.md")).refusal == (404, "not_found")

    repo.push("a-build", files={POLICY: "anything goes\n"})
    await github.deliver()
    assert await text(hookstate, repo) == "first\n"
    assert github.requests == []

    repo.push(files={POLICY: "second\r\n", ODD: ""})
    await github.deliver()
    assert await asyncio.gather(*(text(hookstate, repo) for _ in range(5))) == ["second\r\n"] * 5
    assert sum(map(asks_for_files, github.requests)) == 1
    assert (await read(hookstate, repo, ODD)).data["text"] == ""

    repo.set_default_branch("a-build")
    await github.deliver()
    assert await text(hookstate, repo) == "anything goes\n"

    repo.push(files={POLICY: None})
    await github.deliver()
    assert (await read(hookstate, repo)).data["exists"] is False
    assert await changes(hookstate) == [
        (None, blob("first\n"), True),
        (blob("first\n"), blob("second\r\n"), False),
        (None, blob(""), False),
        (blob("second\r\n"), blob("anything goes\n"), False),
        (blob(""), None, False),
        (blob("anything goes\n"), None, False),
    ]


async def test_a_change_is_found_with_nobody_asking(hookstate, github, repo, clock):
    cursor = await hookstate.cursor()
    github.requests.clear()
    await hookstate.reconcile("protection")
    assert not any(request.query.lstrip().startswith("query File") for request in github.requests)

    repo.push(files={POLICY: "pushed\n"})
    await github.deliver()
    await clock.skip(hookstate, API_LAG_SECONDS)
    await hookstate.idle()
    with github.quietly():
        repo.push(files={POLICY: "swept\n"})
    await hookstate.reconcile("protection")

    found = [after for _, after, _ in await changes(hookstate, cursor=cursor)]
    assert found == [blob("pushed\n"), blob("swept\n")]
    github.requests.clear()
    assert (await text(hookstate, repo), github.requests) == ("swept\n", [])


async def test_no_answer_comes_from_before_an_acknowledged_move(
    hookstate, github, repo, clock, monkeypatch
):
    monkeypatch.setattr("hookstate.api.routes.files.REREAD_PAUSE_SECONDS", 0)

    async def is_unavailable():
        return (await read(hookstate, repo)).refusal == (503, "github_unavailable")

    # GitHub is down, or fails on just that field.
    older = repo.push(files={POLICY: "older\n"})
    repo.push(files={POLICY: "newer\n"})
    await github.deliver(github.outbox[::-1])
    outage = github.fail(faults.HTML_502, times=math.inf)
    assert await is_unavailable()
    outage.clear()
    github.refused_fields.add("Commit.file")
    assert await is_unavailable()
    github.refused_fields.clear()

    # Its API still shows the push that was delivered last, but made first.
    repo.shown_default = "main", older
    assert await is_unavailable()
    await clock.skip(hookstate, 6 * API_LAG_SECONDS)
    assert await is_unavailable()
    repo.shown_default = None
    assert await text(hookstate, repo) == "newer\n"

    # A push lands while the read is on its way back.
    repo.push()
    await github.deliver()
    gate = github.hold(when=asks_for_files)
    reading = asyncio.create_task(text(hookstate, repo))
    await gate.reached()
    repo.push(files={POLICY: "overtaking\n"})
    await github.deliver()
    gate.release()
    assert await reading == "overtaking\n"

    # Its API still shows the former default branch.
    repo.shown_default = "main", repo.branches["main"]
    repo.push("next", files={POLICY: "next\n"})
    repo.set_default_branch("next")
    await github.deliver()
    assert await is_unavailable()
    repo.shown_default = None
    assert await text(hookstate, repo) == "next\n"

    # A later push is never delivered, so no read can agree with the deliveries.
    repo.push()
    await github.deliver()
    with github.quietly():
        repo.push(files={POLICY: "unheard\n"})
    await clock.skip(hookstate, API_LAG_SECONDS)
    assert await text(hookstate, repo) == "unheard\n"


async def test_what_is_not_a_small_text_file_is_refused(hookstate, github, repo):
    for files, why in [
        ({POLICY: "a" * (LARGEST_FILE_BYTES + 1)}, "the limit is 100,000"),
        ({POLICY: b"caf\xe9\n"}, "not UTF-8"),
        ({POLICY: b"a\0b"}, "not UTF-8"),
        ({POLICY: git.link("../README.md")}, "a link"),
        ({f"{POLICY}/inner": "text\n"}, "a folder"),
    ]:
        repo.push(files=files)
        await github.deliver()
        answer = await read(hookstate, repo)
        assert answer.refusal == (409, "file_unreadable")
        assert why in answer.error["message"]

    for content in ("a" * LARGEST_FILE_BYTES, "\ufeffé \ufffd"):
        repo.push(files={POLICY: git.executable(content)})
        await github.deliver()
        assert await text(hookstate, repo) == content


async def test_a_file_is_given_only_while_its_pushes_can_be_heard(hookstate, github, repo):
    acme, labs = repo.installation, github.install("labs")
    empty = acme.add_repository("empty", empty=True)
    await github.deliver()
    blue, green = await hookstate.tenant("blue", "acme"), await hookstate.tenant("green", "labs")
    assert await text(blue, repo) == "first\n"
    assert (await read(green, repo)).refusal == (404, "not_found")
    assert (await read(blue, empty)).data["commitSha"] is None

    without_contents = {k: v for k, v in BUILD_PERMISSIONS.items() if k != "contents"}
    for lose, regain, code in [
        (acme.suspend, acme.unsuspend, "installation_suspended"),
        (lambda: acme.accept(without_contents), acme.accept, "repository_permissions_pending"),
        (repo.remove, repo.restore, "not_installed"),
    ]:
        lose()
        repo.push(files={POLICY: code})
        await github.deliver()
        assert (await read(hookstate, repo)).refusal == (409, code)
        regain()
        await github.deliver()
        assert await text(hookstate, repo) == code

    repo.transfer(labs)
    repo.push(files={POLICY: "theirs\n"})
    repo.archive()
    await github.deliver()
    await hookstate.idle()
    assert await text(green, repo) == "theirs\n"
    assert await changes(green) == [(None, blob("theirs\n"), True)]
    assert (await read(blue, repo)).refusal == (404, "not_found")
