"""Cursors, filters, long polls and retention."""

import asyncio
import json
import time
from datetime import datetime, timedelta, timezone
from itertools import product

import pytest

from fixtures.bodies import CONTRIBUTOR, MAINTAINER
from store import retention
from store.queries.event_search import NEARBY
from store.tenants.keys import digest, revoke, valid
from tests.support.harness import eventually
from tests.support.simulation import StillClock


@pytest.fixture
async def quiet(start, github, repo):
    """With reconciling off, the feed holds only what the test delivers."""
    hookstate = await start(reconciling=False)
    repo.open_pull()
    await github.deliver()
    return hookstate


async def waiting(hookstate, client, **params):
    """A long poll that the server is holding."""
    waiters = hookstate.service.waiters

    def count():
        return len(set().union(*waiters._waiting.values()))

    async def is_held():
        return count() > before

    before = count()
    poll = asyncio.create_task(client.get("/v1/events", cursor="now", wait=20, **params))
    await eventually(is_held)
    return poll


async def add_repositories(hookstate, github, account, count):
    """One delivery that makes `count` events."""
    with github.quietly():
        installation = github.install(account)
        added = [installation.add_repository(f"r{number}") for number in range(count)]
    listed = [{"id": r.id, "node_id": r.node_id, "full_name": r.full_name} for r in added]
    installation.add_repository("last")
    payload = github.forget()[-1].payload | {"repositories_added": listed}
    assert (await hookstate.send("installation_repositories", payload)).status == 202


async def test_an_event_says_what_changed_and_which_delivery_said_so(quiet, github, repo):
    cursor, pull = await quiet.cursor(), repo.pulls[1]
    before = pull.head_sha
    pull.push()
    synchronize = github.outbox[-1]
    await github.deliver()

    [event] = await quiet.events(cursor=cursor)
    assert event | {"id": None, "at": None} == {
        "id": None,
        "at": None,
        "type": "pull_request.head_moved",
        "source": "webhook",
        "deliveryId": synchronize.guid,
        "actor": {"login": CONTRIBUTOR.login, "id": CONTRIBUTOR.id},
        "initial": False,
        "installationId": repo.installation.id,
        "repository": "acme/web",
        "repositoryId": repo.id,
        "data": await quiet.pull(repo, 1) | {"before": before, "after": pull.head_sha},
    }


async def test_the_cursor_advances_past_events_that_a_filter_hides(quiet, github, repo):
    start = await quiet.cursor()
    repo.pulls[1].push()
    await github.deliver()
    page = await quiet.get("/v1/events", cursor=start, type="conflict.detected,conflict.ended")
    assert page.data == []
    assert start != page.body["pagination"]["cursor"] == await quiet.cursor()


async def test_events_that_are_far_apart_are_all_found_in_order(quiet, github, repo):
    labs = github.install("labs")
    linked, hidden = labs.add_repository("api"), labs.add_repository("secret")
    await github.deliver()
    tenant = await quiet.tenant("blue", "acme", "labs/api")
    for filler in ("first", "second", None):
        for each in (linked, repo, hidden):
            pull = each.open_pull(head_ref=f"after-{filler}")
            pull.push()
            pull.close()
        await github.deliver()
        if filler:
            await add_repositories(quiet, github, filler, NEARBY + 1)

    everything = await quiet.events()
    of_tenant = [
        event
        for event in everything
        if event["repositoryId"] in (repo.id, linked.id)
        or (event["repositoryId"] is None and event["installationId"] in (labs.id, None))
    ]
    moves = ["pull_request.closed", "pull_request.head_moved"]
    for gateway, visible in ((quiet, everything), (tenant, of_tenant)):
        for types, name in product(([], moves, ["ruleset.deleted"]), (None, "labs/api")):
            expected = [
                event
                for event in visible
                if (event["type"] in types or not types) and name in (None, event["repository"])
            ]
            given = {"type": ",".join(types), "repository": name, "limit": 4}
            if len(expected) < NEARBY:
                assert await gateway.events(**{k: v for k, v in given.items() if v}) == expected
    story = json.loads((await quiet.cli("explain", "labs/api", "--json")).out)["data"]
    assert sum(step["what"] == "pull_request.head_moved" for step in story["timeline"]) == 3


async def test_filters(quiet, github, repo):
    repo.installation.add_repository("api").open_pull().close()
    await github.deliver()
    assert await quiet.event_types(repository="ACME/Web") == [
        "repository.added",
        "pull_request.opened",
    ]
    chosen = await quiet.events(type="pull_request.opened,pull_request.closed", limit=1)
    assert [(event["repository"], event["data"]["state"]) for event in chosen] == [
        ("acme/web", "open"),
        ("acme/api", "open"),
        ("acme/api", "closed"),
    ]


async def test_since(start):
    clock = StillClock()
    hookstate = await start(reconciling=False, clock=clock)
    for name in "abcde":
        clock.advance(3600)
        await hookstate.put(f"/v1/factories/{name}", {})
    events = await hookstate.events()

    for skipped, event in enumerate(events):
        just_before = datetime.fromisoformat(event["at"]) - timedelta(seconds=1)
        elsewhere = just_before.astimezone(timezone(timedelta(hours=2))).isoformat()
        assert await hookstate.events(since=elsewhere, limit=2) == events[skipped:]
    assert (await hookstate.request("GET", f"/v1/events?since={elsewhere}")).data == events[-1:]
    assert await hookstate.events(since="90m") == events[-2:]
    assert await hookstate.events(since="2001-01-01", cursor=events[2]["id"]) == events[3:]
    assert await hookstate.events(since="9999-01-01") == []
    assert "since" in (await hookstate.get("/v1/events", since="lately")).error["message"]


async def test_since_the_time_that_an_event_shows_includes_it(start):
    rounded_up = 1_800_000_000.0000008
    hookstate = await start(reconciling=False, clock=lambda: rounded_up)
    await hookstate.put("/v1/factories/blue", {})
    [event] = await hookstate.events()
    assert await hookstate.events(since=event["at"]) == [event]


async def test_what_the_first_sweep_finds_is_initial_and_has_no_actor(hookstate, github, repo):
    first = await hookstate.events()
    repo.installation.add_repository("announced")
    await github.deliver()
    with github.quietly():
        repo.installation.add_repository("found")
        github.install("labs").add_repository("old")
    await hookstate.reconcile("installations")

    assert {(event["initial"], event["actor"]) for event in first} == {(True, None)}
    later = await hookstate.events(
        cursor=first[-1]["id"], type="installation.created,repository.added"
    )
    assert {e["repository"]: (e["initial"], e["actor"] and e["actor"]["login"]) for e in later} == {
        "acme/announced": (False, MAINTAINER.login),
        "acme/found": (False, None),
        None: (True, None),
        "labs/old": (True, None),
    }


async def test_a_commit_wakes_the_polls_that_it_concerns(quiet, github, repo):
    repo.installation.add_repository("api")
    await github.deliver()
    linked, unlinked = await quiet.tenant("blue", "acme"), await quiet.tenant("green", "acme/api")
    concerned = [
        await waiting(quiet, quiet),
        await waiting(quiet, quiet, type="pull_request.closed", repository="acme/web"),
        await waiting(quiet, linked),
    ]
    others = [await waiting(quiet, unlinked), await waiting(quiet, quiet, type="conflict.detected")]

    repo.pulls[1].close()
    await github.deliver()

    for poll in concerned:
        assert [e["type"] for e in (await asyncio.wait_for(poll, 5)).data] == [
            "pull_request.closed"
        ]
    assert not any(poll.done() for poll in others)
    quiet.service.waiters.close()
    assert [(await poll).data for poll in others] == [[], []]


async def test_a_commit_by_the_command_line_wakes_a_poll(quiet):
    poll = await waiting(quiet, quiet)
    await quiet.cli("factories", "create", "blue")
    assert [e["type"] for e in (await asyncio.wait_for(poll, 5)).data] == ["factory.changed"]


async def test_a_poll_with_no_news_ends_empty(quiet):
    cursor, began = await quiet.cursor(), time.monotonic()
    page = await quiet.get("/v1/events", cursor=cursor, wait="0.2")
    assert (page.data, page.body["pagination"]["cursor"]) == ([], cursor)
    assert time.monotonic() - began >= 0.2


async def test_a_key_revoked_during_a_poll_hears_no_more(quiet, github, repo):
    tenant = await quiet.tenant("blue", "acme")
    poll = await waiting(quiet, tenant)
    key = await quiet.store.read(valid, digest(tenant.key))
    await quiet.store.write(revoke, key.id)
    quiet.service.keyring._valid.clear()
    repo.pulls[1].close()
    await github.deliver()
    assert (await poll).status == 401


@pytest.mark.parametrize("cursor", ["5", "9" * 18])
async def test_a_cursor_from_another_database_is_expired(quiet, cursor):
    assert (await quiet.get("/v1/events", cursor=cursor)).refusal == (410, "cursor_expired")


async def test_the_cursor_that_an_earlier_release_gave_after_a_restore_still_works(quiet):
    resumed = 1_800_000_000_000_000

    def skip_ahead(tx):
        tx.ledger.skipped, tx.ledger.last_event = [(tx.ledger.last_event, resumed)], resumed

    await quiet.store.write(skip_ahead)
    await quiet.put("/v1/factories/blue", {})

    assert await quiet.event_types(cursor=resumed) == ["factory.changed"]
    assert (await quiet.get("/v1/events", cursor=resumed - 1)).status == 410


async def test_retention_forgets_history_and_keeps_state(conflict, github, repo):
    hookstate, _, live = conflict
    too_old = await hookstate.cursor()
    closed = repo.open_pull(head_ref="old", conflicting=True)
    for _ in range(3):
        closed.push()
    await github.deliver()
    await hookstate.idle()
    closed.close()
    await github.deliver()
    await hookstate.idle()
    caught_up = await hookstate.cursor()
    await retention.prune(hookstate.store, time.time() - 60)
    assert await hookstate.events(cursor=too_old)
    assert await hookstate.head_moves(repo, closed.number)

    assert await retention.prune(hookstate.store, time.time() + 60) > 0

    assert (await hookstate.get("/v1/events", cursor=too_old)).refusal == (410, "cursor_expired")
    assert await hookstate.events(cursor=caught_up) == await hookstate.events() == []
    assert await hookstate.triggers(state="all") == [live]
    assert (await hookstate.get(f"/v1/repositories/acme/web/pulls/{closed.number}")).status == 404
    assert await hookstate.every("/v1/reconcile-runs") == []
    assert (await hookstate.cli("deliveries", "list")).out == "No deliveries.\n"


async def test_the_server_prunes_by_itself_in_more_than_one_batch(start, github, repo):
    hookstate = await start(reconciling=False, retention_days=0.01 / 86_400)
    await add_repositories(hookstate, github, "labs", retention.BATCH + 1)

    async def is_empty():
        return not (await hookstate.get("/v1/events")).data

    await eventually(is_empty)
    assert len(await hookstate.every("/v1/repositories/access")) == retention.BATCH + 1
