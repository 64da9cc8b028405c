"""Onboarding a tenant over HTTP, and a key's life."""

import asyncio
import json
from datetime import UTC, datetime

from hookstate.api.keyring import USE_NOTED_EVERY_SECONDS
from store.vocabulary import DAY
from tests.support.harness import eventually
from tests.support.simulation import StillClock

KEYS = "/v1/factories/blue/keys"


def rfc_3339(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


async def test_a_tenant_is_onboarded_over_http(hookstate):
    manager = await hookstate.tenant("admin", permissions=["factories.manage", "git.read"])
    await manager.put("/v1/factories/blue", {"links": ["acme"]})

    created = await manager.post(KEYS, {"name": "gateway"})
    spare = (await manager.post(KEYS, {"name": "spare"})).data
    too_much = await manager.post(KEYS, {"name": "x", "permissions": ["git.read", "reconcile.run"]})

    assert (created.status, created.data["permissions"]) == (201, ["git.read"])
    assert len(await hookstate.with_key(created.data["key"]).every("/v1/repositories/access")) == 1
    assert too_much.refusal == (403, "forbidden")
    assert too_much.error["required_permission"] == "reconcile.run"
    listed = await manager.every(KEYS, limit=1)
    assert [key["name"] for key in listed] == ["gateway", "spare"]
    assert "hsk_" not in json.dumps(listed)

    elsewhere = await manager.request("DELETE", f"/v1/factories/admin/keys/{spare['id']}")
    assert elsewhere.status == 404
    assert (await manager.request("DELETE", f"{KEYS}/{spare['id']}")).data["revokedAt"]
    assert (await hookstate.with_key(spare["key"]).get("/v1/installations")).status == 401
    assert (await manager.post("/v1/factories/nobody/keys", {"name": "x"})).status == 404


async def test_a_key_expires(start):
    clock = StillClock()
    hookstate = await start(reconciling=False, clock=clock)
    await hookstate.put("/v1/factories/blue", {})
    for bad in (rfc_3339(clock() - 1), "9999-12-31T23:59:59Z", "soon"):
        assert (await hookstate.post(KEYS, {"name": "x", "expiresAt": bad})).status == 400
    day = await hookstate.post(KEYS, {"name": "day", "expiresAt": rfc_3339(clock() + DAY)})
    made, mistaken = await asyncio.gather(
        hookstate.cli("keys", "create", "quarter", "--expires", "90d"),
        hookstate.cli("keys", "create", "x", "--expires", "90 fortnights"),
    )

    clock.advance(2 * DAY)

    refused = await hookstate.with_key(day.data["key"]).get("/v1/installations")
    assert refused.refusal == (401, "unauthorized")
    assert "expired" in refused.error["message"]
    assert (await hookstate.with_key(made.out.strip()).get("/v1/installations")).status == 200
    assert (mistaken.code, "--expires" in mistaken.err) == (1, True)


async def test_use_is_noted_once_a_minute(start):
    clock = StillClock()
    hookstate = await start(reconciling=False, clock=clock)
    blue = await hookstate.tenant("blue")

    async def last_used():
        return (await hookstate.get(KEYS)).data[0]["lastUsedAt"]

    async def use_uncached():
        hookstate.service.keyring._valid.clear()
        assert (await blue.get("/v1/installations")).status == 200
        await hookstate.store.write(lambda tx: None)

    assert await last_used() is None
    await use_uncached()
    first = await eventually(last_used)
    clock.advance(USE_NOTED_EVERY_SECONDS - 5)
    await use_uncached()
    assert await last_used() == first
    clock.advance(10)
    await use_uncached()
    assert await last_used() > first
