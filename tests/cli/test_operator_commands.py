"""`status`, `explain` and shell completion."""

import asyncio
import json
import subprocess
import sys

import aiohttp
import pytest

from fixtures.process import COMMAND
from tests.support.harness import Gateway, eventually

UNRULY = "x\x1b[2J\x07\x9b\u202e\nfail  forged"
ESCAPED = r"x\x1b[2J\x07\x9b\u202e\nfail  forged"


async def test_status_and_explain_tell_the_story_of_a_conflict(hookstate, github, repo):
    pull = repo.open_pull(conflicting=True)
    repo.open_pull("another")
    await github.deliver()
    [first] = await eventually(hookstate.triggers)
    pull.push()
    await github.deliver()
    [second] = await eventually(hookstate.triggers)

    status, story, told, unknown = await asyncio.gather(
        hookstate.cli("status", "--json"),
        hookstate.cli("explain", "ACME/Web#1", "--json"),
        hookstate.cli("explain", "acme/web#1"),
        hookstate.cli("explain", "acme/web#9"),
    )

    status = json.loads(status.out)["data"]
    assert (status["serving"], status["health"]["status"]) == (True, "healthy")
    assert (status["repositories"], status["liveTriggers"]) == (1, 1)
    assert all(job["succeededAt"] for job in status["jobs"])
    assert {quota["resource"] for quota in status["quotas"]} == {"core", "graphql"}

    story = json.loads(story.out)["data"]
    assert story["reason"]["code"] == "conflicting"
    assert [move["after"] for move in story["headMoves"]] == [pull.head_sha]
    assert [step["what"] for step in story["timeline"] if step["kind"] == "event"] == [
        "pull_request.opened",
        "conflict.detected",
        "conflict.ended",
        "pull_request.head_moved",
        "conflict.detected",
    ]
    assert f"There is a live trigger, {second['id']}" in told.out
    assert f"Trigger {first['id']} ended" in told.out
    assert f"Merge base  {second['mergeBaseSha']}" in told.out
    assert f"Conflicting files:\n  {pull.conflicting_files[0]}\n" in told.out
    assert "pull_request.synchronize" in told.out
    assert (unknown.code, unknown.out) == (1, "")
    assert "hookstate reconcile --repo acme/web" in unknown.err


async def test_status_on_a_new_database_says_what_is_missing(deployment):
    result = await deployment.run("status", APP_ID=None, PRIVATE_KEY=None)

    assert (result.code, result.err) == (0, "")
    for phrase in ("degraded", "reconciling is off", "not running", "never"):
        assert phrase in result.out


async def test_control_characters_reach_the_terminal_and_the_log_as_text(deployment, github):
    github.app_permissions["administration"] = "read"
    with github.quietly():
        web = github.install("acme").add_repository("web", default_branch=UNRULY)
    key = await deployment.create_key()
    loud = deployment.server(LOG_FORMAT="text", LOG_LEVEL="debug", SETTLE_SECONDS=1)
    async with loud as server, aiohttp.ClientSession() as session:
        web.add_ruleset(name=UNRULY, rule="deletion")
        web.open_pull(f"{UNRULY}!", conflicting=True)
        await github.deliver(url=server.webhook_url)
        await eventually(Gateway(session, server.url, key).triggers)

    doctor = await deployment.run("doctor")
    repository, pull = await asyncio.gather(
        deployment.run("explain", "acme/web"), deployment.run("explain", "acme/web#1")
    )

    assert f"The default branch {ESCAPED} needs" in doctor.out
    assert any("ruleset.created" in line and ESCAPED in line for line in repository.out.split("\n"))
    assert f"{ESCAPED}! at" in pull.out
    for output in (doctor.out, repository.out, pull.out, server.log.read_text()):
        assert all(line.isprintable() for line in output.split("\n"))
        assert "\nfail  forged" not in output


@pytest.mark.parametrize(
    ("words", "expected"),
    [("hookstate d", ["deliveries", "doctor"]), ("hookstate doctor --s", ["--strict"])],
)
def test_bash_completes_commands_and_options(words, expected):
    script = f"""
        eval "$(_HOOKSTATE_COMPLETE=bash_source "$0")"
        COMP_WORDS=({words}) COMP_CWORD={words.count(" ")}
        _hookstate_completion "$0"
        echo "${{COMPREPLY[@]}}"
    """
    bash = subprocess.run(["bash", "-c", script, COMMAND], capture_output=True, text=True)

    assert bash.stdout.split() == expected


def test_help_loads_no_heavy_library():
    listing = "import sys, hookstate.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()

    assert not {"aiohttp", "asyncio", "jinja2", "msgspec", "rich", "sqlalchemy"} & {*loaded}
