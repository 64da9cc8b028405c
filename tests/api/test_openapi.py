"""The live service against its own OpenAPI document."""

import asyncio
import sys
from pathlib import Path

from hookstate.api.routing import ROUTES

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
]


async def test_schemathesis_finds_no_5xx_and_no_mismatch(conflict, github, repo, tmp_path):
    hookstate, pull, trigger = conflict
    other = repo.open_pull(head_ref="other")
    other.push()
    await github.deliver()
    run = await hookstate.reconcile("protection")
    # Real ids, so that answers of every shape are checked and not only 404s.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries]
        owners.values = ["acme"]
        names.values = ["web"]
        numbers.values = [{pull.number}, {other.number}]
        ids.values = ["{trigger["id"]}", "{run["id"]}", {repo.installation.id}]

        [parameters]
        "path.owner" = {{ dictionary = "owners", probability = 0.8 }}
        "path.name" = {{ dictionary = "names", probability = 0.8 }}
        "path.number" = {{ dictionary = "numbers", probability = 0.8 }}
        "path.id" = {{ dictionary = "ids", probability = 0.8 }}
        "query.wait" = 0
        "header.X-Outerlayer-App-Id" = "default"
        """
    )
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{hookstate.url}/openapi.json",
        f"--header=Authorization: Bearer {hookstate.key}",
        f"--checks={','.join(CHECKS)}",
        "--phases=fuzzing",
        "--max-examples=20",
        "--seed=1",
        "--generation-database=none",
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
    assert f"Tested: {len(ROUTES) - 1}" in report, "every route but the document's own"
