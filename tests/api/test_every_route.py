"""Walks the router itself, so a route added later is covered without anyone remembering to."""

import re

import pytest

from hookstate.api import keyring
from hookstate.api.routing import ROUTES
from hookstate.server import app as server
from store.tenants import keys
from store.vocabulary import KEY_PERMISSIONS
from tests.support.harness import eventually

OPEN_TO_ALL = {"/health", "/v1/health/ingestion", "/v1/capabilities", "/openapi.json"}
# Guarded by a signature; or they only set or clear a cookie, redirect, or give the stylesheet.
KEYLESS = {"/webhooks/github", "/sign-in", "/sign-out", "/status.css", "/{other}"}
TENANT_PERMISSIONS = [each for each in KEY_PERMISSIONS if each != "factories.manage"]

BODIES = {
    ("POST", "/v1/reconcile-runs"): {"job": "pulls", "repository": "acme/web"},
    ("POST", "/v1/conflict-triggers/{id}/claim"): {"holder": "walker"},
    ("POST", "/v1/factories/{name}/keys"): {"name": "another"},
    ("PUT", "/v1/factories/{name}"): {},
}
QUERIES = {("DELETE", "/v1/conflict-triggers/{id}/claim"): {"holder": "walker"}}


class Walk:
    """Every guarded route, aimed at things that exist and belong to acme."""

    def __init__(self, hookstate, trigger, ids):
        """`ids` has an id for each collection."""
        self.hookstate = hookstate
        self.marks = ["acme", *(str(id) for id in ids.values() if len(str(id)) > 6)]
        values = {"owner": "acme", "name": "web", "number": trigger["pullRequest"]}
        values["path"] = hookstate.service.settings.watched_files[0]
        self.targets = []
        for route in server.application(hookstate.service).router.routes():
            template = route.resource.canonical
            if template not in OPEN_TO_ALL | KEYLESS and route.method != "HEAD":
                collection = re.search(r"([^/]*)/{id}", template)
                path = template.format(**values, id=collection and ids[collection[1]])
                self.targets.append((route.method, template, path))
        # So that nothing is deleted before it has been read, and a key before its factory.
        self.targets.sort(key=lambda target: (target[0] == "DELETE", -len(target[1])))

    async def answers(self, key, **headers):
        client = self.hookstate.with_key(key)
        return {
            (method, template): await client.request(
                method,
                path,
                json=BODIES.get((method, template)),
                params=QUERIES.get((method, template)),
                headers=headers,
            )
            for method, template, path in self.targets
        }

    async def key(self, factory, permissions):
        return await self.hookstate.store.write(keys.create, "walker", factory, permissions)


@pytest.fixture
async def walk(conflict, repo):
    hookstate, _, trigger = conflict
    ruleset = repo.add_ruleset()
    run = await hookstate.reconcile("protection")
    governing = repo.installation.add_repository("governing")
    await hookstate.reconcile("installations")
    await hookstate.put("/v1/factories/default", {"controlPlane": governing.full_name})
    await hookstate.put("/v1/factories/web", {})
    key, _ = await hookstate.store.write(keys.create, "spare", "web", ["git.read"])
    ids = {
        "conflict-triggers": trigger["id"],
        "installations": trigger["installationId"],
        "keys": key.id,
        "reconcile-runs": run["id"],
        "repositories": repo.id,
        "rulesets": ruleset.id,
    }
    return Walk(hookstate, trigger, ids)


def statuses(answers):
    return {route: answer.status for route, answer in answers.items()}


async def test_the_walk_reaches_real_things(walk):
    answers = await walk.answers(walk.hookstate.key)
    for route, answer in answers.items():
        assert answer.status in (200, 201, 202), (route, answer.body)
    assert len(answers) >= len(ROUTES) - len(OPEN_TO_ALL)


async def test_no_key(walk):
    for key in (None, "hsk_0000", "ü"):
        assert set(statuses(await walk.answers(key)).values()) == {401}


async def test_a_revoked_key(walk):
    stored, key = await walk.key("default", KEY_PERMISSIONS)
    assert (await walk.hookstate.with_key(key).get("/v1/installations")).status == 200
    assert (await walk.hookstate.cli("keys", "revoke", stored.id)).code == 0

    async def is_refused():
        return (await walk.hookstate.with_key(key).get("/v1/installations")).status == 401

    await eventually(is_refused)
    assert keyring.TRUST_SECONDS < 5
    assert set(statuses(await walk.answers(key)).values()) == {401}


async def test_a_key_without_the_permission(walk):
    needs = {(route.method, route.template): route.permission for route in ROUTES}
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
    _, key = await walk.key("green", TENANT_PERMISSIONS)

    for (method, template), answer in (await walk.answers(key)).items():
        if "{" in template or (method, template) == ("POST", "/v1/reconcile-runs"):
            assert answer.status in (403, 404), (method, template)
        else:
            shown = str(answer.body)
            assert [mark for mark in walk.marks if mark in shown] == [], (method, template)


async def test_naming_another_factory(walk):
    await walk.hookstate.tenant("green", "labs")
    _, key = await walk.key("green", TENANT_PERMISSIONS)
    answers = await walk.answers(key, **{"X-Outerlayer-App-Id": "default"})
    api = {(route.method, route.template) for route in ROUTES}
    assert {answer.status for route, answer in answers.items() if route in api} == {401}
