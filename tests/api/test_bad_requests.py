"""Every mistake gets the error body, with its cause."""

import asyncio
import json

from yarl import URL

PULLS = "/v1/repositories/acme/web/pulls"
ACCESS = "/v1/repositories/acme/web/access"

BAD_URLS = {
    "/v1/conflict-triggers?limit=0": "limit",
    "/v1/conflict-triggers?limit=101": "limit",
    "/v1/conflict-triggers?limit=ten": "limit",
    "/v1/conflict-triggers?state=dead": "state",
    "/v1/conflict-triggers?pullrequest=1": "pullrequest",
    "/v1/conflict-triggers?pullRequest=99999999999999999999": "pullRequest",
    "/v1/conflict-triggers?repository=web": "repository",
    "/v1/conflict-triggers?repository=acme/w%00b": "repository",
    "/v1/conflict-triggers?cursor=": "cursor",
    "/v1/conflict-triggers?cursor=%F0%9F%99%82": "cursor",
    "/v1/conflict-triggers/a%00b": "id",
    "/v1/installations/acme": "id",
    "/v1/installations/-1": "id",
    f"{PULLS}/1.5": "number",
    f"{PULLS}?cursor=e30": "cursor",
    f"{ACCESS}?require=": "no permission",
    f"{ACCESS}?require=contents": "no level",
    f"{ACCESS}?require=content:read": "did you mean contents",
    f"{ACCESS}?require=contents:push": "not a level",
    f"{ACCESS}?requires=contents:write": "requires",
    "/v1/repositories/access?status=ok": "status",
    "/v1/events?cursor=yesterday": "cursor",
    "/v1/events?type=conflict": "no event type",
    "/v1/events?wait=-1": "wait",
    "/v1/events?wait=nan": "wait",
    "/v1/events?wait=301": "wait",
    "/v1/factories/a%20b": "name",
}
BAD_BODIES = [
    ("POST", "/v1/reconcile-runs", b"", "truncated"),
    ("POST", "/v1/reconcile-runs", b"[]", "object"),
    ("POST", "/v1/reconcile-runs", b'{"job": "everything"}', "job"),
    ("POST", "/v1/reconcile-runs", b'{"job": "pulls", "repo": "acme/web"}', "repo"),
    ("POST", "/v1/reconcile-runs", b'{"job": "pulls", "repository": "a/\xff"}', "UTF-8"),
    ("PUT", "/v1/factories/blue", b'{"links": ["a/b/c"]}', "links"),
    ("PUT", "/v1/factories/blue", b'{"links": ["acme\\n"]}', "link"),
    ("PUT", "/v1/factories/blue", b'{"resolveConflicts": "yes"}', "resolveConflicts"),
    ("PUT", "/v1/factories/blue", b'{"links": ' + b"[" * 100_000, "links"),
    ("PUT", "/v1/factories/default", b'{"links": ["acme"]}', "sees everything"),
]


async def test_bad_parameters(hookstate):
    for url, cause in BAD_URLS.items():
        answer = await hookstate.request("GET", url)
        assert answer.refusal == (400, "bad_request"), url
        assert cause in answer.error["message"], url


async def test_bad_bodies_change_nothing(hookstate):
    for method, url, body, cause in BAD_BODIES:
        answer = await hookstate.request(method, url, data=body)
        assert answer.refusal == (400, "bad_request"), body
        assert cause in answer.error["message"], body
    assert len(await hookstate.every("/v1/factories")) == 1


async def test_one_lists_cursor_is_refused_by_another(hookstate):
    cursor = (await hookstate.get("/v1/reconcile-runs", limit=1)).body["pagination"]["cursor"]
    assert (await hookstate.get("/v1/installations", cursor=cursor)).status == 400


async def test_the_frameworks_own_errors_have_the_same_body(hookstate):
    assert (await hookstate.get("/v2/anything")).refusal == (404, "not_found")
    wrong_method = await hookstate.post("/v1/events")
    assert (*wrong_method.refusal, wrong_method.headers["Allow"]) == (
        405,
        "method_not_allowed",
        "GET",
    )
    too_large = await hookstate.request("PUT", "/v1/factories/blue", data=b" " * (2**20 + 1))
    assert too_large.refusal == (413, "payload_too_large")


async def test_broken_http_is_neither_echoed_nor_logged(hookstate, capfd, caplog):
    address = URL(hookstate.url)
    reader, writer = await asyncio.open_connection(address.host, address.port)
    writer.write(f"GET / HTTP/1.1\r\nAuthorization Bearer {hookstate.key}\r\n\r\n".encode())
    head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
    writer.close()
    assert " 400 " in head
    assert json.loads(body)["error"]["code"] == "bad_request"
    assert hookstate.key not in body + "".join(capfd.readouterr()) + caplog.text
