"""The live service against its own OpenAPI document."""

import asyncio
import sys
from pathlib import Path
from typing import get_args

from jsonschema import Draft202012Validator

from fixtures.github import BUILD_PERMISSIONS
from hookstate.api.routing import ROUTES
from store.vocabulary import EventType
from tests.support.harness import eventually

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
        paths.values = [".outerlayer/policy.yaml"]
        numbers.values = [{pull.number}, {other.number}]
        ids.values = ["{trigger["id"]}", "{run["id"]}", {repo.installation.id}]

        [parameters]
        "path.owner" = {{ dictionary = "owners", probability = 0.8 }}
        "path.name" = {{ dictionary = "names", probability = 0.8 }}
        "path.number" = {{ dictionary = "numbers", probability = 0.8 }}
        "path.path" = {{ dictionary = "paths", probability = 0.8 }}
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
        "--max-examples=15",
        "--seed=1",
        "--generation-database=none",
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
    assert f"Tested: {len(ROUTES) - 1}" in report, "every route but the document's own"


async def test_an_event_of_every_type_has_the_declared_fields_and_no_others(start, github):
    github.unknown_reads = 0
    github.app_permissions = BUILD_PERMISSIONS | {"administration": "read"}
    with github.quietly():
        acme = github.install("acme")
        web = acme.add_repository("web")
        shared, pull = acme.add_ruleset("shared"), web.open_pull(conflicting=True)
    hookstate = await start(settle_seconds=0)
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    [trigger] = await eventually(hookstate.triggers)
    claim = f"/v1/conflict-triggers/{trigger['id']}/claim"
    await hookstate.post(claim, {"holder": "build"})
    await hookstate.request("DELETE", f"{claim}?holder=build")

    for changes in (
        [pull.push, lambda: pull.set_draft(True), lambda: pull.retarget("next"), pull.close],
        [pull.reopen, lambda: shared.edit(approvals=2), lambda: web.add_ruleset().delete()],
        [lambda: web.push(files={".outerlayer/policy.yaml": "a: 1"}), lambda: shared.edit(only=[])],
        [lambda: web.rename("site"), lambda: web.set_default_branch("next"), web.archive],
        [web.unarchive, lambda: acme.rename_account("acme-inc"), acme.suspend],
        [acme.unsuspend, lambda: acme.accept(BUILD_PERMISSIONS), web.remove, acme.uninstall],
    ):
        for change in changes:
            change()
        await github.deliver()
        await hookstate.idle(horizon=0)

    components = (await hookstate.get("/openapi.json")).body["components"]
    for variant in components["schemas"]["EventView"]["oneOf"]:
        variant["allOf"][1]["properties"]["data"]["unevaluatedProperties"] = False
    schema = {"$ref": "#/components/schemas/EventView", "components": components}
    events = await hookstate.events()
    for event in events:
        Draft202012Validator(schema).validate(event)
    assert {event["type"] for event in events} == set(get_args(EventType))
