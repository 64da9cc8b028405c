"""examples/gateway.py, run as its own process against the installed command."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from fixtures.github import BUILD_PERMISSIONS
from tests.support.harness import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/gateway.py"


@asynccontextmanager
async def example(folder, **environment):
    """Yields a function that waits for the next line that the gateway prints."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE, cwd=folder, env=os.environ | environment, stdout=-1
    )

    async def next_line():
        return (await asyncio.wait_for(process.stdout.readline(), 20)).decode().strip()

    try:
        yield next_line
    finally:
        process.kill()
        await process.wait()


async def test_each_trigger_gets_one_narrow_token_across_restarts(deployment, github, tmp_path):
    installation = github.install("acme", BUILD_PERMISSIONS | {"contents": "read"})
    repo = installation.add_repository("web")
    installation.add_repository("other")
    github.forget()
    (tmp_path / "app.pem").write_text(github.private_key)
    key = await deployment.create_key()
    await deployment.run("factories", "set", "default", "--resolve-conflicts")

    async def open_conflict(name):
        pull = repo.open_pull(head_ref=name, conflicting=True)
        await github.deliver()
        return f"build: acme/web#{pull.number} {pull.head_sha}"

    async def remembered(count):
        built = tmp_path / "built.txt"
        return built.exists() and len(built.read_text().split()) == count

    async with deployment.server(SETTLE_SECONDS=3) as server:
        github.webhook_url = server.webhook_url
        environment = {
            "HOOKSTATE_URL": server.url,
            "HOOKSTATE_KEY": key,
            "GITHUB_API_URL": github.url,
            "GITHUB_APP_ID": str(github.app_id),
            "GITHUB_PRIVATE_KEY_FILE": "app.pem",
        }
        async with example(tmp_path, **environment) as next_line:
            first = await open_conflict("first")
            assert await next_line() == "no: repository_permissions_pending"
            installation.accept()
            await github.deliver()
            while (line := await next_line()).startswith("no:"):
                pass
            assert line == first

            await server.stop()
            await server.start()
            assert await open_conflict("second") == await next_line()
            await eventually(lambda: remembered(2))

        third = await open_conflict("while-the-gateway-is-down")
        async with example(tmp_path, **environment) as next_line:
            assert await next_line() == third

    narrowed = [token for token in github.tokens if token.repository_ids]
    assert [(token.repository_ids, token.permissions["contents"]) for token in narrowed] == [
        ({repo.id}, "write")
    ] * 3
