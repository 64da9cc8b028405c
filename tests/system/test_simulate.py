"""`make simulate`, used as a gateway's own CI would use it."""

import asyncio
import sys
from pathlib import Path

import aiohttp
import pytest
from dotenv import dotenv_values

from tests.support.harness import Gateway, eventually


@pytest.fixture
async def variables(tmp_path):
    env_file = tmp_path / "simulate.env"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "fixtures.simulate", "--env-file", env_file),
        cwd=Path(__file__).parents[2],
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert (await process.stdout.readline()).startswith(b"export HOOKSTATE_URL=")
        variables = dotenv_values(env_file)
        yield variables
    finally:
        process.terminate()
        assert await process.wait() == 0
    assert not env_file.exists()
    assert not Path(variables["GITHUB_PRIVATE_KEY_FILE"]).exists()


async def test_each_command_changes_what_a_gateway_reads(variables):
    async with aiohttp.ClientSession() as session:
        hookstate = Gateway(session, variables["HOOKSTATE_URL"], variables["HOOKSTATE_KEY"])
        simulator = Gateway(session, variables["SIMULATOR_URL"], None)

        async def command(path, status=200, **body):
            answer = await simulator.post(path, body)
            assert answer.status == status, answer.body
            return answer.body

        async def until(path, is_ready):
            async def probe():
                answer = await hookstate.get(path)
                return answer.status == 200 and is_ready(answer.data) and answer

            return (await eventually(probe)).data

        triggers = "/v1/conflict-triggers"
        await until(triggers, lambda found: len(found) == 2)

        await command("/repos/acme/api/pulls", files={"README.md": "Ours\n"}, head="docs")
        pushed = await command("/repos/acme/api/push", files={"README.md": "Theirs\n"})
        assert [pull["conflictingFiles"] for pull in pushed["pulls"]] == [[], ["README.md"]]
        [trigger] = await until(f"{triggers}?repository=acme/api", bool)
        assert trigger["conflictingFiles"] == ["README.md"]

        await command("/outage", seconds=600)
        assert (await hookstate.verify(trigger)).refusal == (503, "github_unavailable")
        await command("/outage", seconds=0)
        assert (await hookstate.verify(trigger)).status == 200

        await command("/repos/acme/api/push", branch="docs", files={"README.md": "Theirs\n"})
        assert (await hookstate.verify(trigger)).error["endReason"] == "head_moved"
        await command("/repos/acme/web/pulls/2/push", conflicting=False)
        await command("/repos/labs/site/pulls/1/close")
        assert await hookstate.triggers() == []

        policy = "/v1/repositories/acme/web/files/.outerlayer/policy.yaml"
        await command("/repos/acme/web/push", files={".outerlayer/policy.yaml": "none\n"})
        assert (await hookstate.get(policy)).data["text"] == "none\n"

        may_push = "/v1/repositories/labs/site/access?require=contents:write"
        assert (await hookstate.get(may_push)).status == 409
        await command("/installations/labs/accept")
        assert (await hookstate.get(may_push)).status == 200

        await command("/repos/acme/web/ruleset", enforcement="disabled")
        access = "/v1/repositories/acme/web/access"
        await until(access, lambda report: report["protection"]["pullRequest"] == "not_required")

        await command("/repos/acme/nothing/push", 404)
        await command("/repos/acme/web/push", 404, conflicts=[9])
        await command("/repos/acme/web/push", 400, files={"a//b": ""})
        await command("/repos/acme/web/pulls", 400, conflict=True)
        await command("/repos/labs/site/pulls/1/close", 400)
        assert "POST /outage" in (await simulator.get("/")).body
