"""A client generated from the OpenAPI document compiles, with every tool at its defaults."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import hookstate.api.routes  # noqa: F401
from hookstate.api import openapi
from hookstate.api.routing import ROUTES

PROJECT = Path(__file__).parents[1] / "typescript"


def test_the_typescript_gateway_calls_every_route():
    called = re.findall(r'api\.([A-Z]+)\(\s*"([^"]+)"', (PROJECT / "gateway.ts").read_text())

    assert set(called) == {(route.method, route.template) for route in ROUTES}


@pytest.mark.typescript
def test_it_compiles_against_a_generated_client(tmp_path):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_text(json.dumps(openapi.document()))

    for command in (
        "npm install --no-package-lock --no-audit --no-fund --ignore-scripts",
        "node_modules/.bin/openapi-typescript openapi.json --output hookstate.d.ts",
        # The generator needs TypeScript 5, so the latest is installed under another name.
        "node node_modules/typescript-latest/bin/tsc "
        "--strict --noEmit --module nodenext --target es2022 gateway.ts",
    ):
        result = subprocess.run(command.split(), cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
