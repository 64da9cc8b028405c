"""Walks the router itself, so a route added later is covered without anyone remembering to."""

import asyncio
import json
import re

import pytest

from hookstate.api import keyring
from hookstate.api.routing import ROUTES
from hookstate.server import app as server
from store.tenants import keys
from store.vocabulary import KEY_PERMISSIONS

OPEN_TO_ALL = {"/health", "/v1/health/ingestion", "/v1/capabilities", "/openapi.json"}
# Guarded by a signature; or they only set or clear a cookie, redirect, or give the stylesheet.
KEYLESS = {"/webhooks/github", "/sign-in", "/sign-out", "/repositories", "/status.css"}


class Walk:
    """Every guarded route, aimed at things that exist and belong to acme."""

    def __init__(self, hookstate, trigger, run):
        self.hookstate = hookstate
        self.marks = ["acme", trigger["id"], run["id"], str(trigger["repositoryId"])]
        ids = {"conflict-triggers": trigger, "reconcile-runs": run}
        ids["installations"] = {"id": trigger["installationId"]}
        values = {"owner": "acme", "name": "web", "number": trigger["pullRequest"]}
        self.targets = []
        for route in server.application(hookstate.service).router.routes():
            template = route.resource.canonical
            if template not in OPEN_TO_ALL | KEYLESS and route.method != "HEAD":
                collection = re.match(r"(?:/v1)?/([^/]*)", template)[1]
                path = template.format(**values, id=ids.get(collection, {}).get("id"))
                self.targets.append((route.method, template, path))

    async def answers(self, key, **headers):
        client = self.hookstate.with_key(key)
        body = {"job": "pulls", "repository": "acme/web"}
        return {
            (method, template): await client.request(
                method, path, json=body if method == "POST" else None, headers=headers
            )
            for method, template, path in self.targets
        }

    async def key(self, factory, permissions):
        return await self.hookstate.store.write(keys.create, "walker", factory, permissions)


@pytest.fixture
async def walk(conflict):
    hookstate, _, trigger = conflict
    return Walk(hookstate, trigger, await hookstate.reconcile("pulls"))


def statuses(answers):
    return {route: answer.status for route, answer in answers.items()}


async def test_the_walk_reaches_real_things(walk):
    _, key = await walk.key("default", ["git.read", "reconcile.run", "metrics.read"])
    answers = await walk.answers(key)
    for (method, template), answer in answers.items():
        if template.startswith("/v1/") and "factories" not in template:
            assert answer.status in (200, 202), (method, template, answer.body)
    assert len(answers) >= len(ROUTES) - len(OPEN_TO_ALL)


@pytest.mark.parametrize("key", [None, "hsk_0000", "ü"])
async def test_no_key(walk, key):
    assert set(statuses(await walk.answers(key)).values()) == {401}


async def test_a_revoked_key(walk):
    stored, key = await walk.key("default", KEY_PERMISSIONS)
    assert (await walk.hookstate.with_key(key).get("/v1/installations")).status == 200
    assert (await walk.hookstate.cli("keys", "revoke", stored.id)).code == 0
    await asyncio.sleep(keyring.TRUST_SECONDS)
    assert keyring.TRUST_SECONDS < 5
    assert set(statuses(await walk.answers(key)).values()) == {401}


async def test_a_key_without_the_permission(walk):
    needs = {(route.method, route.path): route.permission for route in ROUTES}
    _, powerless = await walk.key("default", [])
    assert set(statuses(await walk.answers(powerless)).values()) == {403}
    for lacking in KEY_PERMISSIONS:
        _, key = await walk.key("default", set(KEY_PERMISSIONS) - {lacking})
        for route, answer in (await walk.answers(key)).items():
            if needs.get(route) == lacking:
                assert answer.refusal == (403, "forbidden")
                assert answer.error["required_permission"] == lacking


async def test_a_key_of_another_factory_sees_nothing(walk, github):
    github.install("labs").add_repository("api")
    await github.deliver()
    await walk.hookstate.tenant("green", "labs", resolve_conflicts=True)
    _, key = await walk.key("green", ["git.read", "reconcile.run", "metrics.read"])

    for (method, template), answer in (await walk.answers(key)).items():
        if "{" in template or (method, template) == ("POST", "/v1/reconcile-runs"):
            assert answer.status in (403, 404), (method, template)
        else:
            shown = json.dumps(answer.body)
            assert [mark for mark in walk.marks if mark in shown] == [], (method, template)


async def test_naming_another_factory(walk):
    await walk.hookstate.tenant("green", "labs")
    _, key = await walk.key("green", ["git.read", "reconcile.run", "metrics.read"])
    answers = await walk.answers(key, **{"X-Outerlayer-App-Id": "default"})
    api = {(route.method, route.path) for route in ROUTES}
    assert {answer.status for route, answer in answers.items() if route in api} == {401}
