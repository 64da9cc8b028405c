"""What a user installs, in an empty environment outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from fixtures.process import Deployment, app_settings
from tests.support.harness import Gateway, eventually

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(source):
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    return wheel


def as_git_url(source):
    author = "-c", "user.name=tests", "-c", "user.email=tests@example.com"
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "--message=Everything", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[as_wheel, as_git_url])
def installed(request, tmp_path_factory):
    """The bin folder of a new environment. The source that it was installed from is gone."""
    folder = tmp_path_factory.mktemp("installed")
    source, scripts = folder / "source", folder / "venv/bin"
    clutter = shutil.ignore_patterns(".venv", ".git", ".env", ".*_cache", "node_modules", "dist")
    shutil.copytree(CHECKOUT, source, ignore=clutter)
    run(sys.executable, "-m", "venv", scripts.parent, cwd=folder)
    pins = f"--constraint={CHECKOUT / 'constraints.txt'}"
    run(scripts / "pip", "install", pins, request.param(source), cwd=folder)
    shutil.rmtree(source)
    return scripts


@pytest.fixture
def deployment(installed, tmp_path, github):
    return Deployment(tmp_path, [str(installed / "hookstate")], **app_settings(github))


async def test_it_finds_a_conflict_and_shows_it(deployment, github, repo):
    repo.add_ruleset()
    key = await deployment.create_key()
    async with deployment.server(SETTLE_SECONDS=1) as server, aiohttp.ClientSession() as session:
        gateway, github.webhook_url = Gateway(session, server.url, key), server.webhook_url
        repo.open_pull("stale-branch", conflicting=True)
        assert await github.deliver() == [202]

        await eventually(gateway.triggers)
        assert "stale-branch" in (await gateway.get("/")).body
        assert (await gateway.get("/status.css")).status == 200
        doctor = await deployment.run("doctor", "--json")
        assert json.loads(doctor.out)["data"]["status"] == "pass", doctor.out


async def test_it_says_when_the_postgres_extra_is_missing(deployment):
    result = await deployment.run("status", DATABASE_URL="postgresql://127.0.0.1/hookstate")

    assert result.code == 1
    [line] = result.err.splitlines()
    assert "[postgres]" in line


def test_it_holds_the_templates_and_no_fixtures(installed):
    [packages] = installed.parent.glob("lib/*/site-packages")

    assert (packages / "hookstate/setup/templates/setup.html").exists()
    assert not any((packages / name).exists() for name in ("fixtures", "tests", "benchmarks"))
