"""The docs stay true: the guide's examples run, and the API's tables are complete."""

import asyncio
import os
import re
import shutil
from pathlib import Path
from typing import get_args

import pytest

from fixtures.process import COMMAND
from hookstate.api.errors import STATUS
from store.vocabulary import EventType

DOCS = Path(__file__).parents[2] / "docs"
GUIDE, API = ((DOCS / page).read_text() for page in ("gateways.md", "api.md"))


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
async def test_the_examples_run(conflict):
    hookstate, pull, _ = conflict
    shell = await asyncio.create_subprocess_exec(
        "bash",
        "-euo",
        "pipefail",
        "-c",
        "\n".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)),
        cwd=hookstate.deployment.folder,
        env=hookstate.deployment.environment(URL=hookstate.url)
        | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"},
        stdout=asyncio.subprocess.PIPE,
    )
    printed = (await shell.communicate())[0].decode()
    assert shell.returncode == 0
    for expected in (
        f'"headSha":"{pull.head_sha}"',
        '"authority"',
        '"build-17"',
        '"blobSha"',
        '"findings"',
        '"queued"',
    ):
        assert expected in printed


def test_the_table_of_errors_is_the_services_own():
    rows = re.findall(r"^\| (\d{3}) \| `(\w+)`", API, re.MULTILINE)
    assert {code: int(status) for status, code in rows} == STATUS


def test_the_table_of_events_is_the_services_own():
    documented = set()
    for thing, rest in re.findall(r"^\| `(\w+)(\.[^|]*)\|", API.partition("## Events")[2], re.M):
        documented |= {f"{thing}.{action}" for action in re.findall(r"\.(\w+)`", rest)}
    assert documented == set(get_args(EventType))
