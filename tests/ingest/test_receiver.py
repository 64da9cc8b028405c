"""What POST /webhooks/github answers, and what it keeps."""

import asyncio
import json
import threading
import time
import uuid
from urllib.parse import urlencode

import pytest

from fixtures import signing
from fixtures.github import Delivery
from ingest.interpret import arrival, interpret
from store import deliveries, retention
from store.errors import StatementFailed
from tests.support.harness import eventually

MIB = 2**20


@pytest.fixture
async def receiver(start):
    return await start(reconciling=False)


@pytest.fixture
def opened(github, repo):
    """The delivery that announces acme/web#1."""
    repo.open_pull()
    [delivery] = github.forget()
    return delivery


async def post(receiver, body, headers):
    """None takes a header away."""
    given = {name: value for name, value in headers.items() if value is not None}
    return await receiver.with_key(None).request(
        "POST", "/webhooks/github", data=body, headers=given
    )


async def recorded(receiver):
    """The status of each delivery that is kept."""
    return {each.id: each.status for each in await receiver.store.read(deliveries.latest, None)}


async def alter_database(receiver, sql):
    await receiver.store.write(lambda tx: tx.session.run(sql, {}))


async def deliver_as_one_group(receiver, github, group):
    """Deliveries that arrive while an earlier commit is under way are committed together."""
    recorder, release, sending = receiver.service.recorder, threading.Event(), []
    busy = asyncio.create_task(receiver.store.write(lambda _: release.wait(5)))
    earlier = recorder.record(interpret(arrival(str(uuid.uuid4()), "ping", "webhook", 0), b"{}"))

    async def all_have_arrived():
        return len(recorder._waiting) == len(sending)

    await eventually(all_have_arrived)
    for each in group:
        sending.append(asyncio.create_task(post(receiver, *github.signed(each))))
        await eventually(all_have_arrived)
    release.set()
    await asyncio.gather(busy, earlier)
    return [answer.status for answer in await asyncio.gather(*sending)]


@pytest.mark.parametrize("content_type", ["json", "form"])
async def test_a_delivery_is_visible_at_202_and_a_repeat_gets_200(
    receiver, github, repo, content_type
):
    github.content_type = content_type
    pull = repo.open_pull(head_ref='fix/a+b=c&d%41_é "quoted"')
    [delivery] = github.outbox

    assert await github.deliver() == [202]
    assert (await receiver.pull(repo, pull.number))["headRef"] == pull.head_ref
    events = await receiver.events()
    assert {event["deliveryId"] for event in events} == {delivery.guid}

    assert await github.deliver(delivery) == [200]
    assert (await receiver.send(delivery.event, delivery.body, delivery.guid.upper())).status == 200
    assert await receiver.events() == events


async def test_a_form_may_have_other_fields_and_a_charset(receiver, repo, opened):
    body = urlencode({"not_payload": "x", "payload": opened.body, "more": "y"}).encode()
    headers = {"Content-Type": f"{signing.FORM}; charset=utf-8"}

    assert (await receiver.send(opened.event, body, headers=headers)).status == 202
    assert (await receiver.pull(repo, 1))["state"] == "open"


async def test_a_long_form_is_decoded_to_the_byte(receiver, github):
    github.content_type = "form"
    for shift in range(7):
        delivery = Delivery.of("ping", {"zen": "x" * shift + "é " * 40_000})
        assert await github.deliver(delivery) == [202]
        _, kept = await receiver.store.read(deliveries.find, delivery.guid)
        assert kept == delivery.body


async def test_each_delivery_of_a_group_keeps_its_own_payload(receiver, github):
    repeated = Delivery.of("ping", {"zen": "sent twice"})
    assert await github.deliver(repeated) == [202]
    group = [Delivery.of("ping", {"zen": "é" * length}) for length in (0, 300_000, 1, 70)]
    group.insert(2, repeated)

    assert await deliver_as_one_group(receiver, github, group) == [202, 202, 200, 202, 202]

    kept = [await receiver.store.read(deliveries.find, each.guid) for each in group]
    assert [body for _, body in kept] == [each.body for each in group]
    assert len({delivery.bundle_id for delivery, _ in kept}) < len(group)


async def test_retention_forgets_a_payload_with_its_delivery_and_no_sooner(receiver, github):
    old = [Delivery.of("ping", {"zen": n}) for n in range(retention.BUNDLES_IN_A_BATCH + 1)]
    await github.deliver(old)
    cutoff, new = time.time(), Delivery.of("ping", {"zen": "new"})
    await github.deliver(new)

    await retention.prune(receiver.store, cutoff)

    shown = await receiver.cli("deliveries", "show", new.guid, "--json")
    assert json.loads(shown.out)["data"]["payload"] == {"zen": "new"}
    assert list(await recorded(receiver)) == [new.guid]
    count = "SELECT count(*) FROM bundles"
    assert await receiver.store.read(lambda db: db.session.run(count, {})) == [(1,)]


async def test_bad_signatures_get_401_and_do_not_use_up_the_guid(receiver, github, opened):
    body, headers = github.signed(opened)
    right = headers["X-Hub-Signature-256"]
    signatures = {
        "only the SHA-1 header": None,
        "SHA-1 in the SHA-256 header": headers["X-Hub-Signature"],
        "empty": "",
        "no digest": "sha256=",
        "no prefix": right.removeprefix("sha256="),
        "cut short": right[:-1],
        "too long": right + "0",
        "not ASCII": right[:-1] + "é",
        "another secret": signing.sign("another secret", body),
        "the empty secret": signing.sign("", body),
        "another body": signing.sign(github.webhook_secret, body + b" "),
    }
    for case, signature in signatures.items():
        answer = await post(receiver, body, headers | {"X-Hub-Signature-256": signature})
        assert answer.refusal == (401, "unauthorized"), case
        assert right.removeprefix("sha256=") not in answer.error["message"], case

    assert await recorded(receiver) == {}
    assert await github.deliver(opened) == [202]
    # Nor does a stranger learn which deliveries are known.
    assert (await post(receiver, body + b" ", headers)).status == 401


async def test_the_signature_that_github_publishes(start):
    receiver = await start(reconciling=False, webhook_secret="It's a Secret to Everybody")
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"X-Hub-Signature-256": f"sha256={digest}"}

    # The example is not JSON, so 400 is what passing the signature check looks like.
    assert (await receiver.send("ping", b"Hello, World!", headers=headers)).status == 400
    assert (await receiver.send("ping", b"Hello, World?", headers=headers)).status == 401


async def test_both_secrets_work_during_a_rotation(start, github):
    receiver = await start(reconciling=False, webhook_secret="nëw", webhook_secret_previous="old")
    statuses = {}
    for secret in ("old", "nëw", "older"):
        github.webhook_secret = secret
        github.ping()
        [statuses[secret]] = await github.deliver()

    assert statuses == {"old": 202, "nëw": 202, "older": 401}
    assert len(await recorded(receiver)) == 2


async def test_a_bad_header_gets_400_that_names_it(receiver, github, opened):
    body, headers = github.signed(opened)
    for name in ("X-GitHub-Delivery", "X-GitHub-Event"):
        for value in (None, "", "two words", "é", "x" * 129):
            answer = await post(receiver, body, headers | {name: value})
            assert answer.refusal == (400, "bad_request"), (name, value)
            assert name in answer.error["message"]

    assert await recorded(receiver) == {}


async def test_a_body_that_is_no_json_object_gets_400(receiver, opened):
    bodies = {
        "empty": (b"", signing.JSON),
        "cut short": (opened.body[:-1], signing.JSON),
        "trailing text": (opened.body + b"{}", signing.JSON),
        "a list": (b"[]", signing.JSON),
        "null": (b"null", signing.JSON),
        "UTF-16": ("{}".encode("utf-16"), signing.JSON),
        "mistyped, then broken": (b'{"action": 1, "number": }', signing.JSON),
        "a form sent as JSON": (b"payload=%7B%7D", signing.JSON),
        "JSON sent as a form": (b"{}", signing.FORM),
        "an empty payload field": (b"payload=", signing.FORM),
        "a broken escape": (b"payload=%7B%7", signing.FORM),
    }
    for event in ("pull_request", "ping"):
        for case, (body, content_type) in bodies.items():
            answer = await receiver.send(event, body, headers={"Content-Type": content_type})
            assert answer.refusal == (400, "bad_request"), (event, case)

    assert await recorded(receiver) == {}


async def test_only_post_is_allowed(receiver):
    answer = await receiver.with_key(None).get("/webhooks/github")

    assert (answer.refusal, answer.headers["Allow"]) == ((405, "method_not_allowed"), "POST")


@pytest.mark.parametrize("with_length", [True, False], ids=["content-length", "chunked"])
async def test_25_mib_is_taken_and_one_byte_more_gets_413(receiver, github, with_length):
    async def send(size):
        body = b"{}".ljust(size)
        headers = signing.headers("ping", body, github.webhook_secret)

        async def chunks():
            for start in range(0, size, MIB):
                yield body[start : start + MIB]

        length = {"Content-Length": str(size) if with_length else None}
        return await post(receiver, chunks(), headers | length)

    assert (await send(25 * MIB + 1)).refusal == (413, "payload_too_large")
    assert (await send(25 * MIB)).status == 202
    assert len(await recorded(receiver)) == 1


async def test_one_guid_sent_many_times_at_once_is_applied_once(receiver, github, opened):
    statuses = await deliver_as_one_group(receiver, github, [opened] * 5)

    assert sorted(statuses) == [200] * 4 + [202]
    assert (await receiver.event_types()).count("pull_request.opened") == 1


async def test_one_guid_sent_to_two_replicas_at_once_is_applied_once(start, github, opened):
    replicas = [await start(reconciling=False), await start(reconciling=False)]

    answers = await asyncio.gather(*(post(each, *github.signed(opened)) for each in replicas * 5))

    assert sorted(answer.status for answer in answers) == [200] * 9 + [202]
    for replica in replicas:
        assert (await replica.event_types()).count("pull_request.opened") == 1


async def test_events_of_no_use_are_accepted_and_change_nothing(receiver, github, opened):
    unused = [
        Delivery.of("issues", opened.payload),
        Delivery.of("invented_next_year", {}),
        Delivery.of("invented_next_year", {"action": ["a", "list"], "number": "one"}),
    ]

    assert await github.deliver(unused * 2) == [202] * 3 + [200] * 3
    assert await recorded(receiver) == {each.guid: "ignored" for each in unused}
    assert await receiver.events() == []


async def test_an_unlisted_action_still_tells_the_state(receiver, repo, opened):
    await receiver.send("pull_request", opened.payload | {"action": "invented_next_year"})

    assert (await receiver.pull(repo, 1))["state"] == "open"


@pytest.mark.parametrize(
    "title",
    [
        pytest.param(rb"\ud83d", id="first-half-of-an-emoji"),
        pytest.param(rb"\uDE00 \ud83d\ud83d\ude00", id="halves-beside-a-whole-one"),
        pytest.param(rb"\\ud83d\ude00", id="a-half-after-an-escaped-backslash"),
        pytest.param(rb"\u0000", id="nul"),
        pytest.param(b"\xff\xed\xa0\xbd", id="not-utf-8"),
    ],
)
async def test_odd_text_in_a_title_does_not_lose_the_delivery(receiver, repo, opened, title):
    payload = opened.payload
    payload["pull_request"]["title"] = "TITLE"
    payload["pull_request"]["head"]["ref"] = "fix-\N{GRINNING FACE}"

    answer = await receiver.send(
        opened.event, json.dumps(payload).encode().replace(b"TITLE", title)
    )

    assert answer.status == 202
    assert (await receiver.pull(repo, 1))["headRef"] == "fix-\N{GRINNING FACE}"


async def test_a_delivery_that_the_database_rejects_fails_alone_and_can_be_replayed(
    receiver, github, repo
):
    async def open_pulls():
        return [each["number"] for each in await receiver.every("/v1/repositories/acme/web/pulls")]

    repo.open_pull(head_ref="taken")
    await github.deliver()
    await alter_database(receiver, "CREATE UNIQUE INDEX obstacle ON pulls (head_ref)")
    for head_ref in ("a", "b", "taken", "c", "d"):
        repo.open_pull(head_ref=head_ref)
    group = github.forget()
    rejected = group[2]

    assert await deliver_as_one_group(receiver, github, group) == [202] * 5
    assert await open_pulls() == [1, 2, 3, 5, 6]
    assert await github.deliver(rejected) == [200]
    listed = await receiver.cli("deliveries", "list", "--failed", "--json")
    [failure] = json.loads(listed.out)["data"]
    assert (failure["id"], failure["status"]) == (rejected.guid, "failed")
    assert "unique" in failure["error"].lower()

    await alter_database(receiver, "DROP INDEX obstacle")
    replayed = await receiver.cli("deliveries", "replay", "--failed")

    assert (replayed.code, replayed.err) == (0, "")
    assert await open_pulls() == [1, 2, 3, 4, 5, 6]
    assert (await recorded(receiver))[rejected.guid] == "applied"
    assert len(await receiver.events(type="pull_request.opened")) == 6


async def test_a_payload_of_the_wrong_shape_is_kept_as_it_came(receiver, opened):
    payload = opened.payload
    payload["pull_request"] |= {"head": None, "title": "\ud83d \x00"}
    assert (await receiver.send(opened.event, payload, opened.guid)).status == 202

    replayed = await receiver.cli("deliveries", "replay", opened.guid, "--json")
    shown = await receiver.cli("deliveries", "show", opened.guid, "--json")

    assert (replayed.code, replayed.err) == (1, "")
    assert "pull_request.head" in json.loads(replayed.out)["data"][0]["error"]
    assert await receiver.events() == []
    assert (shown.code, shown.err) == (0, "")
    assert json.loads(shown.out)["data"]["payload"] == payload


@pytest.mark.parametrize("mistyped", ["pull_request", "number"])
async def test_a_read_makes_up_for_a_delivery_that_failed(hookstate, repo, opened, mistyped):
    assert (await hookstate.send(opened.event, opened.payload | {mistyped: "?"})).status == 202
    await hookstate.idle()

    [event] = await hookstate.events(type="pull_request.opened")
    assert event["source"] == "reconcile"


async def test_after_a_503_the_same_guid_is_applied_once(receiver, github, repo, opened):
    await alter_database(receiver, "ALTER TABLE deliveries RENAME TO out_of_reach")
    assert (await post(receiver, *github.signed(opened))).refusal == (503, "store_unavailable")
    assert await receiver.events() == []

    await alter_database(receiver, "ALTER TABLE out_of_reach RENAME TO deliveries")

    assert await github.deliver([opened, opened]) == [202, 200]
    assert (await receiver.event_types()).count("pull_request.opened") == 1


async def test_an_sql_error_refuses_only_the_deliveries_that_meet_it(
    receiver, github, opened, caplog
):
    pings = [Delivery.of("ping", {}) for _ in range(2)]
    await alter_database(receiver, "ALTER TABLE pulls RENAME TO out_of_reach")

    statuses = await deliver_as_one_group(receiver, github, [pings[0], opened, pings[1]])

    assert statuses == [202, 503, 202]
    assert opened.guid not in await recorded(receiver)
    assert "an SQL statement failed" in caplog.text

    await alter_database(receiver, "ALTER TABLE out_of_reach RENAME TO pulls")
    assert await github.deliver(opened) == [202]


async def test_an_sql_error_is_no_outage_and_is_shown_until_mended(receiver):
    def query(db):
        return db.session.run("SELECT count(*) FROM absent", {})

    store = receiver.store
    with pytest.raises(StatementFailed, match="absent"):
        await store.write(query)
    assert not store.last_write_failed

    await alter_database(receiver, "CREATE TABLE absent (id INTEGER)")
    assert "absent" in store.statement_error
    await store.read(query)
    assert store.statement_error is None


@pytest.mark.parametrize("levels", [2_000, 15_000])
async def test_a_deeply_nested_ruleset_is_kept_and_never_applied(receiver, github, levels):
    with github.quietly():
        github.app_permissions = github.app_permissions | {"administration": "read"}
        repo = github.install("labs").add_repository("api")
    repo.add_ruleset()
    [created] = github.forget()
    payload = created.payload
    payload["repository_ruleset"]["conditions"] = {"ref_name": "nested"}
    body = json.dumps(payload).replace('"nested"', "[" * levels + "]" * levels)

    assert (await receiver.send(created.event, body.encode(), created.guid)).status == 202

    assert "ruleset.created" not in await receiver.event_types()
    shown = await receiver.cli("deliveries", "show", created.guid, "--json")
    assert len(shown.out) < 2 * len(body)
    delivery = json.loads(shown.out)["data"]
    assert (delivery["status"], delivery["payload"]) == ("failed", body)
    assert "nested more than 64 levels" in delivery["error"]
