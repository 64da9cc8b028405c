"""What a user installs, in an empty environment outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import aiohttp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fixtures.process import Deployment, app_settings
from tests.support.harness import Gateway, eventually

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = [
    Requirement(each)
    for each in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["postgres"]
]
TEST_TOOLS = (
    "graphql-core",
    "hypothesis",
    "pytest-aiohttp",
    "pytest-timeout",
    "trustme",
    "zstandard",
)
# The tests that lean hardest on the dependencies, to be run again with their lowest versions.
CLOSE_TO_LIBRARIES = (
    "tests/api/test_bad_requests.py",
    "tests/ingest/test_limits.py",
    "tests/ingest/test_receiver.py",
    "tests/migrations",
    "tests/unit",
)
ON_POSTGRES = "tests/system/test_hosted_postgres.py"


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_the_readme_says(source):
    assert re.search(r"pip install \.\s", (source / "README.md").read_text())
    return ["."]


def as_git_url(source):
    author = "-c", "user.name=tests", "-c", "user.email=tests@example.com"
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "--message=Everything", cwd=source)
    return [f"git+{source.as_uri()}"]


def as_a_wheel_with_the_lowest_versions(source):
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", cwd=source)
    [wheel] = source.glob("dist/*.whl")
    return [f"{wheel}[postgres]", *map(lowest, DEPENDENCIES)]


def lowest(dependency):
    [version] = (each.version for each in dependency.specifier if each.operator == ">=")
    return f"{dependency.name}=={version}"


def install(way, folder):
    """The bin folder of a new environment. The source that it was installed from is gone."""
    source, scripts = folder / "source", folder / "venv/bin"
    clutter = shutil.ignore_patterns(".venv", ".git", ".env", ".*_cache", "node_modules", "dist")
    shutil.copytree(CHECKOUT, source, ignore=clutter)
    run(sys.executable, "-m", "venv", scripts.parent, cwd=folder)
    run(scripts / "pip", "install", *way(source), cwd=source)
    shutil.rmtree(source)
    return scripts


@pytest.mark.parametrize("way", [as_the_readme_says, as_git_url])
async def test_an_install_with_the_newest_versions(tmp_path, github, repo, way):
    scripts = install(way, tmp_path)
    deployment = Deployment(tmp_path, [str(scripts / "hookstate")], **app_settings(github))

    await finds_a_conflict_and_shows_it(deployment, github, repo)

    [packages] = scripts.parent.glob("lib/*/site-packages")
    assert (packages / "hookstate/setup/templates/setup.html").exists()
    assert not any((packages / name).exists() for name in ("fixtures", "tests", "benchmarks"))
    no_driver = await deployment.run("status", DATABASE_URL="postgresql://127.0.0.1/hookstate")
    [line] = no_driver.err.splitlines()
    assert (no_driver.code, "[postgres]" in line) == (1, True)


async def test_an_install_with_the_lowest_versions(tmp_path, github, repo):
    scripts = install(as_a_wheel_with_the_lowest_versions, tmp_path)
    deployment = Deployment(tmp_path, [str(scripts / "hookstate")], **app_settings(github))

    await finds_a_conflict_and_shows_it(deployment, github, repo)

    run(scripts / "pip", "install", *TEST_TOOLS, *map(lowest, DEPENDENCIES), cwd=tmp_path)
    pytest_there = (
        scripts / "pytest",
        "-pno:cacheprovider",
        "--show-capture=no",
        f"--basetemp={tmp_path}/t",
    )
    run(*pytest_there, *CLOSE_TO_LIBRARIES, cwd=CHECKOUT)
    run(sys.executable, "-m", "fixtures.postgres", *pytest_there, ON_POSTGRES, cwd=CHECKOUT)


def test_every_import_is_declared():
    imported = {
        name
        for package in ("hookstate", "ingest", "reconcile", "store")
        for file in (CHECKOUT / package).rglob("*.py")
        for name in re.findall(
            r"^ *(?:lazy )?(?:from|import) (\w+)", file.read_text(), re.MULTILINE
        )
    }
    providers = packages_distributions()
    needed = {canonicalize_name(each) for name in imported for each in providers.get(name, ())}

    assert "aiohttp" in needed
    assert needed - {each.name for each in DEPENDENCIES} <= {"hookstate"}


async def finds_a_conflict_and_shows_it(deployment, github, repo):
    repo.add_ruleset()
    key = await deployment.create_key()
    async with deployment.server(SETTLE_SECONDS=1) as server, aiohttp.ClientSession() as session:
        gateway, github.webhook_url = Gateway(session, server.url, key), server.webhook_url
        repo.open_pull("stale-branch", conflicting=True)
        assert set(await github.deliver()) == {202}

        await eventually(gateway.triggers)
        assert "stale-branch" in (await gateway.get("/")).body
        assert (await gateway.get("/status.css")).status == 200
        doctor = await deployment.run("doctor", "--json")
        assert json.loads(doctor.out)["data"]["status"] == "pass", doctor.out
