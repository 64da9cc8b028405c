"""Deliveries in any order. Reconciling is off unless a read is the point, so none hides a fault."""

import itertools

import pytest

from fixtures.github import BUILD_PERMISSIONS
from ingest.replay import replay
from store.apply.pull_order import API_LAG_SECONDS, Ordering, compare, read_lags
from store.facts.pulls import PullDetails
from store.queries.move_history import history, in_sequence
from store.tables.pulls import HeadMove, Pull
from tests.support.harness import eventually

READ_ONLY = BUILD_PERMISSIONS | {"pull_requests": "read"}
WITH_ADMINISTRATION = BUILD_PERMISSIONS | {"administration": "read"}


@pytest.fixture
async def receiver(start):
    return await start(reconciling=False)


async def deliver(github, deliveries=None):
    assert set(await github.deliver(deliveries)) == {202}


def pull_deliveries(github):
    """Empties the outbox, leaving out the pushes that come with head moves."""
    return [each for each in github.forget() if each.event == "pull_request"]


async def moves(gateway, repo, pull):
    return [(each["before"], each["after"]) for each in await gateway.head_moves(repo, pull.number)]


async def installation(gateway, installed):
    return (await gateway.get(f"/v1/installations/{installed.id}")).data


async def holders(gateway):
    """Which installation holds each repository that has one."""
    reports = await gateway.every("/v1/repositories/access")
    return {
        each["repository"]: each["installation"]["id"]
        for each in reports
        if "not_installed" not in [finding["code"] for finding in each["findings"]]
    }


async def live_trigger(hookstate, github, repo):
    pull = repo.open_pull(conflicting=True)
    await deliver(github)
    [trigger] = await eventually(hookstate.triggers)
    return pull, trigger


async def end_reason(gateway, trigger):
    return (await gateway.get(f"/v1/conflict-triggers/{trigger['id']}")).data["endReason"]


# Pull requests


async def test_closed_before_opened_stays_closed(receiver, github, repo):
    pull = repo.open_pull()
    pull.close()

    await deliver(github, github.outbox[::-1])

    assert (await receiver.pull(repo, pull.number))["state"] == "closed"
    assert await receiver.event_types() == ["repository.added", "pull_request.closed"]


async def test_an_opening_and_two_moves_in_every_order(receiver, github, repo):
    for order in itertools.permutations(range(3)):
        pull = repo.open_pull()
        a, b, c = pull.head_sha, pull.push(), pull.push()
        sent = pull_deliveries(github)

        await deliver(github, [sent[place] for place in order])

        assert (await receiver.pull(repo, pull.number))["headSha"] == c, order
        assert await moves(receiver, repo, pull) == [(a, b), (b, c)], order


async def test_two_moves_in_one_second_in_either_order(receiver, github, repo):
    github.tick = 0
    for step in (1, -1):
        pull = repo.open_pull()
        await deliver(github)
        github.advance(1)
        a, b, c = pull.head_sha, pull.push(), pull.push()

        await deliver(github, pull_deliveries(github)[::step])

        assert (await receiver.pull(repo, pull.number))["headSha"] == c, step
        assert await moves(receiver, repo, pull) == [(a, b), (b, c)], step


async def test_a_label_that_overtakes_two_moves_leaves_no_false_move(receiver, github, repo):
    pull = repo.open_pull()
    await deliver(github)
    a, b, c = pull.head_sha, pull.push(), pull.push()
    late = pull_deliveries(github)
    pull.label()

    await deliver(github)
    assert await moves(receiver, repo, pull) == [(a, c)]
    await deliver(github, late)
    assert await moves(receiver, repo, pull) == [(a, b), (b, c)]


async def test_a_whole_life_in_every_order_ends_in_its_last_state(receiver, github, repo):
    for order in itertools.permutations(range(4)):
        pull = repo.open_pull()
        github.forget()
        pull.retarget("release")
        pull.close()
        head = pull.push()
        pull.reopen()
        pull.set_draft(True)
        sent = pull_deliveries(github)

        await deliver(github, [sent[place] for place in order])

        seen = await receiver.pull(repo, pull.number)
        last_state = {"state": "open", "baseRef": "release", "headSha": head, "draft": True}
        assert {name: seen[name] for name in last_state} == last_state, order


async def test_each_change_in_order_is_one_event(receiver, github, repo):
    pull = repo.open_pull()
    first_head = pull.head_sha
    pull.retarget("release")
    pull.label()
    pull.close()
    pull.push()
    pull.reopen()
    pull.merge()

    await deliver(github)

    events = await receiver.events()
    assert [(e["type"], e["data"].get("before"), e["data"].get("after")) for e in events[1:]] == [
        ("pull_request.opened", None, None),
        ("pull_request.retargeted", "main", "release"),
        ("pull_request.closed", "open", "closed"),
        ("pull_request.head_moved", first_head, pull.head_sha),
        ("pull_request.reopened", "closed", "open"),
        ("pull_request.closed", "open", "merged"),
    ]


async def test_merged_is_final(receiver, github, repo):
    pull = repo.open_pull()
    [opened] = github.forget()
    pull.merge()
    await deliver(github)
    events = await receiver.events()
    reopened = opened.payload | {"action": "reopened"}
    reopened["pull_request"]["updated_at"] = "2099-01-01T00:00:00Z"

    assert (await receiver.send("pull_request", reopened)).status == 202

    assert (await receiver.pull(repo, pull.number))["state"] == "merged"
    assert await receiver.events() == events


async def test_a_payload_that_claims_a_conflict_opens_no_trigger(receiver, github, repo):
    pull = repo.open_pull(conflicting=True)
    payload = github.outbox[0].payload
    payload["pull_request"] |= {"mergeable": False, "mergeable_state": "dirty"}

    await receiver.send("pull_request", payload)

    assert (await receiver.pull(repo, pull.number))["mergeability"] == "unknown"
    assert await receiver.triggers(state="all") == []


async def test_a_read_settles_a_close_and_a_reopening_in_one_second(hookstate, github, repo):
    github.tick, github.unknown_reads = 0, 0
    pull = repo.open_pull()
    await deliver(github)
    github.advance(1)
    pull.close()
    closed = github.forget()
    pull.reopen()
    reopened = github.forget()
    pull.close()
    github.forget()

    await deliver(github, reopened + closed)

    async def is_closed():
        return (await hookstate.pull(repo, pull.number))["state"] == "closed"

    assert await eventually(is_closed)


# Triggers


async def test_a_head_that_leaves_and_comes_back_ends_the_trigger(hookstate, github, repo):
    pull, trigger = await live_trigger(hookstate, github, repo)
    a, b = pull.head_sha, pull.push()
    pull.push(sha=a)
    away, back = pull_deliveries(github)

    await deliver(github, back)
    assert await end_reason(hookstate, trigger) == "head_moved"

    await deliver(github, away)
    assert (await hookstate.pull(repo, pull.number))["headSha"] == a
    assert await moves(hookstate, repo, pull) == [(a, b), (b, a)]
    [again] = await eventually(hookstate.triggers)
    assert (again["headSha"], again["id"] == trigger["id"]) == (a, False)


async def test_what_ends_a_trigger_by_the_time_of_the_202(start, github):
    changes = [
        ("head_moved", lambda pull: pull.push()),
        ("retargeted", lambda pull: pull.retarget("release")),
        ("closed", lambda pull: pull.close()),
        ("merged", lambda pull: pull.merge()),
        ("access_lost", lambda pull: pull.repository.remove()),
        ("access_lost", lambda pull: pull.repository.delete()),
        ("access_lost", lambda pull: pull.repository.installation.suspend()),
        ("access_lost", lambda pull: pull.repository.installation.uninstall()),
        (None, lambda pull: pull.label()),
        (None, lambda pull: pull.set_draft(True)),
        (None, lambda pull: pull.repository.push("main")),
        (None, lambda pull: pull.repository.rename("site")),
    ]
    with github.quietly():
        repos = [github.install(f"acme{n}").add_repository("web") for n in range(len(changes))]
        pulls = [repo.open_pull(conflicting=True) for repo in repos]
    hookstate = await start()

    async def all_found():
        return len(await hookstate.triggers()) == len(pulls)

    await eventually(all_found)
    triggers = {each["repositoryId"]: each for each in await hookstate.triggers()}
    for place, (pull, (reason, change)) in enumerate(zip(pulls, changes, strict=True)):
        change(pull)
        await deliver(github)
        assert await end_reason(hookstate, triggers[pull.repository.id]) == reason, place


async def test_old_news_leaves_a_trigger_alone(hookstate, github, repo):
    pull = repo.open_pull()
    pull.push(conflicting=True)
    pull.close()
    late = github.forget()
    pull.reopen()
    await deliver(github)
    [trigger] = await eventually(hookstate.triggers)

    await deliver(github, late)

    assert [each["id"] for each in await hookstate.triggers(state="all")] == [trigger["id"]]
    assert await end_reason(hookstate, trigger) is None


# Installations and repositories


async def test_the_life_of_an_installation(receiver, github):
    acme = github.install("acme")
    acme.add_repository("web")
    steps = [
        (acme.suspend, "acme", "suspended"),
        (acme.unsuspend, "acme", "active"),
        (lambda: acme.rename_account("apex"), "apex", "active"),
        (acme.uninstall, "apex", "deleted"),
    ]
    for change, account, status in steps:
        change()
        await deliver(github)
        seen = await installation(receiver, acme)
        assert (seen["account"], seen["status"]) == (account, status)
        assert await holders(receiver) == ({} if acme.deleted else {f"{account}/web": acme.id})

    assert await receiver.event_types() == [
        "installation.created",
        "repository.added",
        "installation.suspended",
        "installation.unsuspended",
        "installation.renamed",
        "repository.renamed",
        "installation.deleted",
        "repository.removed",
    ]


async def test_the_life_of_a_repository(receiver, github):
    acme = github.install("acme")
    repo = acme.add_repository("web")
    steps = [
        (lambda: repo.rename("site"), True),
        (lambda: repo.set_default_branch("trunk"), True),
        (repo.remove, False),
        (repo.restore, True),
        (repo.delete, False),
    ]
    for change, is_held in steps:
        change()
        await deliver(github)
        assert await holders(receiver) == ({"acme/site": acme.id} if is_held else {})
        if is_held:
            assert (await receiver.access(repo))["defaultBranch"] == repo.default_branch

    assert await receiver.event_types() == [
        "installation.created",
        "repository.added",
        # The news of an addition lacks the default branch; the next delivery tells it.
        "repository.default_branch_changed",
        "repository.renamed",
        "repository.default_branch_changed",
        "repository.removed",
        "repository.added",
        "repository.removed",
    ]


async def test_accepted_permissions_come_with_before_and_after(receiver, github):
    acme = github.install("acme", READ_ONLY)
    created = github.outbox[0]
    repo = acme.add_repository("web")
    await deliver(github)
    [missing] = (await receiver.access(repo))["missingPermissions"]
    assert (missing["name"], missing["granted"]) == ("pull_requests", "read")
    acme.add_repository("api")
    still_read_only = github.forget()

    acme.accept()
    acme.accept()
    await deliver(github, github.outbox + still_read_only)
    await receiver.send(created.event, created.body)

    assert (await receiver.access(repo))["missingPermissions"] == []
    [event] = await receiver.events(type="installation.permissions_changed")
    assert (event["data"]["before"], event["data"]["after"]) == (READ_ONLY, BUILD_PERMISSIONS)


async def test_a_deleted_installation_is_final(receiver, github):
    for is_known_first in (True, False):
        acme = github.install("acme", READ_ONLY)
        if is_known_first:
            await deliver(github)
        acme.add_repository("web").open_pull()
        acme.suspend()
        acme.unsuspend()
        acme.accept()
        late = github.forget()
        acme.uninstall()

        await deliver(github, github.outbox + late)

        assert (await installation(receiver, acme))["status"] == "deleted"
        assert await holders(receiver) == {}


async def test_a_late_deletion_spares_the_installation_that_replaced_it(receiver, github):
    first = github.install("acme")
    repo = first.add_repository("web")
    await deliver(github)
    first.uninstall()
    late = github.forget()
    second = github.install("acme")
    repo.restore()

    await deliver(github, github.outbox + late)

    assert await holders(receiver) == {"acme/web": second.id}


async def test_a_transfer_with_a_new_name_in_every_order(receiver, github):
    acme, labs = github.install("acme"), github.install("labs")
    expected = {}
    for n, order in enumerate(itertools.permutations(range(3))):
        repo = acme.add_repository(f"web{n}")
        pull = repo.open_pull()
        move = pull.head_sha, pull.push()
        await deliver(github)
        repo.transfer(labs, name=f"site{n}")
        sent = github.forget()
        assert [each.action for each in sent] == ["removed", "added", "transferred"]

        await deliver(github, [sent[place] for place in order])

        expected[f"labs/site{n}"] = labs.id
        assert await holders(receiver) == expected, order
        assert await moves(receiver, repo, pull) == [move], order
        assert (await receiver.get(f"/v1/repositories/acme/web{n}/pulls")).status == 404


async def test_a_late_pull_request_does_not_undo_a_rename_or_a_removal(receiver, github):
    acme = github.install("acme")
    renamed, removed = acme.add_repository("web"), acme.add_repository("api")
    await deliver(github)
    renamed.open_pull()
    removed.open_pull()
    late = github.forget()
    renamed.rename("site")
    removed.remove()

    await deliver(github, github.outbox + late)

    assert await holders(receiver) == {"acme/site": acme.id}


async def test_reads_settle_what_has_no_clock(hookstate, github, repo):
    acme = repo.installation
    acme.accept(READ_ONLY)
    acme.accept()
    acme.suspend()
    acme.unsuspend()
    repo.rename("site")
    repo.rename("shop")
    repo.remove()
    repo.restore()
    acme.add_repository("brief").remove()

    await deliver(github, github.outbox[::-1])
    await hookstate.idle()

    seen = await installation(hookstate, acme)
    assert (seen["status"], seen["permissions"]) == ("active", BUILD_PERMISSIONS)
    assert await holders(hookstate) == {"acme/shop": acme.id}


# Protection


@pytest.fixture
def administered(github):
    """A repository of an App that gets protection events."""
    github.app_permissions = WITH_ADMINISTRATION
    with github.quietly():
        return github.install("acme").add_repository("web")


async def ruleset_events(gateway, ruleset):
    return [
        (event["type"].removeprefix("ruleset."), event["data"]["enforcement"])
        for event in await gateway.events()
        if event["type"].startswith("ruleset.") and event["data"]["id"] == ruleset.id
    ]


async def test_ruleset_events_in_order_and_reversed(receiver, github, administered):
    in_order = [("created", "active"), ("edited", "evaluate"), ("deleted", "evaluate")]
    for owner in (administered, administered.installation):
        for step, expected in ((1, in_order), (-1, in_order[-1:])):
            ruleset = owner.add_ruleset()
            ruleset.edit(enforcement="evaluate")
            ruleset.delete()

            await deliver(github, github.outbox[::step])

            assert await ruleset_events(receiver, ruleset) == expected, (owner, step)


async def test_protection_events_lead_to_a_new_verdict(start, github, administered):
    hookstate = await start()

    async def reason_becomes(expected):
        async def has_changed():
            return (await hookstate.access(administered))["protection"]["reason"] == expected

        await deliver(github)
        await eventually(has_changed)

    administered.protect()
    await reason_becomes("classic")
    administered.unprotect()
    await reason_becomes("no_rule")
    ruleset = administered.installation.add_ruleset()
    await reason_becomes("ruleset")

    assert await ruleset_events(hookstate, ruleset) == [("created", "active")]


# Replay


async def test_replaying_what_was_applied_changes_nothing(receiver, github, administered):
    acme = administered.installation
    pull = administered.open_pull()
    github.tick = 0
    first_head = pull.head_sha
    pull.push()
    pull.push(sha=first_head)
    github.tick = 1
    administered.add_ruleset().edit(enforcement="evaluate")
    administered.rename("site")
    administered.rename("shop")
    acme.add_repository("brief").remove()
    acme.suspend()
    acme.unsuspend()
    acme.accept(READ_ONLY)
    acme.accept()
    sent = list(github.outbox)
    await deliver(github)
    cursor = await receiver.cursor()

    for delivery in sent:
        assert (await replay(receiver.store, delivery.guid)).status == "applied"
        assert await receiver.event_types(cursor=cursor) == [], delivery


# The pure decisions

DETAILS = {
    "number": 1,
    "node_id": "PR_1",
    "state": "open",
    "head_ref": "fix",
    "head_sha": "B",
    "base_ref": "main",
    "from_fork": False,
    "draft": False,
    "updated_at": 100,
}
EARLIER, LATER = {"updated_at": 99}, {"updated_at": 101}
MERGED, MOVED_AT = {"state": "merged"}, 1000


def stored(changes):
    return Pull(
        repository_id=1,
        previous_head_sha="A",
        head_moved_at=MOVED_AT,
        heard_at=MOVED_AT,
        **DETAILS | changes,
    )


@pytest.mark.parametrize(
    ("row", "news", "moved_from", "expected"),
    [
        pytest.param({}, LATER, None, Ordering.NEWER, id="later"),
        pytest.param({}, LATER, "C", Ordering.NEWER, id="later-move-onto-the-stored-head"),
        pytest.param({}, EARLIER | {"state": "closed"}, None, Ordering.OLD_NEWS, id="earlier"),
        pytest.param({}, EARLIER | {"head_sha": "C"}, "B", Ordering.OLD_NEWS, id="earlier-move"),
        pytest.param({}, {}, None, Ordering.OLD_NEWS, id="tie-that-agrees"),
        pytest.param({}, {}, "A", Ordering.OLD_NEWS, id="tie-the-move-already-stored"),
        pytest.param({}, {"head_sha": "C"}, "B", Ordering.NEXT_MOVE, id="tie-from-the-stored-head"),
        pytest.param({}, {"head_sha": "D"}, "C", Ordering.TIE, id="tie-from-another-head"),
        pytest.param({}, {"head_sha": "C"}, None, Ordering.TIE, id="tie-other-head"),
        pytest.param({}, {"head_ref": "other"}, None, Ordering.TIE, id="tie-other-branch"),
        pytest.param({}, {"base_ref": "other"}, None, Ordering.TIE, id="tie-other-base"),
        pytest.param({}, {"state": "closed"}, None, Ordering.TIE, id="tie-other-state"),
        pytest.param({}, {"draft": True}, None, Ordering.TIE, id="tie-other-draft"),
        pytest.param({}, MERGED, None, Ordering.NEWER, id="tie-nothing-follows-a-merge"),
        pytest.param(MERGED, LATER, None, Ordering.OLD_NEWS, id="merged-is-final"),
    ],
)
def test_standing(row, news, moved_from, expected):
    assert compare(stored(row), PullDetails(**DETAILS | news), moved_from) is expected


@pytest.mark.parametrize(
    ("row", "read", "seconds_since_move", "expected"),
    [
        pytest.param({}, {}, 0, False, id="the-same"),
        pytest.param({}, EARLIER, 1, True, id="earlier"),
        pytest.param({}, EARLIER, API_LAG_SECONDS, False, id="earlier-for-good-and-agreeing"),
        pytest.param({}, EARLIER | {"draft": True}, 60, True, id="earlier-and-disagreeing"),
        pytest.param({}, EARLIER | {"draft": True}, 120, False, id="disagreeing-for-good"),
        pytest.param({}, EARLIER, -86400, False, id="heard-under-a-clock-that-ran-ahead"),
        pytest.param({}, LATER | {"head_sha": "A"}, 0, False, id="later-back-on-the-former-head"),
        pytest.param({}, {"head_sha": "A"}, 0, True, id="tie-former-head-just-after-the-move"),
        pytest.param({}, {"head_sha": "A"}, API_LAG_SECONDS, False, id="tie-former-head-lasts"),
        pytest.param({}, {"head_sha": "C"}, 0, False, id="tie-new-head"),
        pytest.param(MERGED, LATER, 0, True, id="open-after-a-merge"),
        pytest.param(MERGED, MERGED | EARLIER, 0, False, id="merged-whatever-the-time"),
    ],
)
def test_read_lags(row, read, seconds_since_move, expected):
    now = MOVED_AT + seconds_since_move
    assert read_lags(stored(row), PullDetails(**DETAILS | read), now) is expected


@pytest.mark.parametrize(
    "seconds",
    [
        pytest.param([], id="none"),
        pytest.param([["CB"], ["BA"]], id="one-a-second"),
        pytest.param([["DC", "CB", "BA"]], id="a-chain-in-one-second"),
        pytest.param([["CB"], ["BA", "AB"]], id="there-and-back"),
        pytest.param([["AB"], ["XY", "YZ"]], id="after-a-lost-move"),
        pytest.param([["XA"], ["AC", "CA", "AB"]], id="there-and-back-and-onwards"),
    ],
)
def test_in_sequence(seconds):
    """Each inner list holds the moves of one second, each as its two heads, in their true order."""
    for shuffled in itertools.product(*map(itertools.permutations, seconds)):
        given = [
            HeadMove(
                id=1,
                earlier_id=None,
                repository_id=1,
                number=1,
                at=at,
                before=a,
                after=b,
                source="webhook",
                inferred=False,
            )
            for at, second in enumerate(shuffled)
            for a, b in second
        ]
        ordered = [move.before + move.after for move in in_sequence(given)]
        assert ordered == [*itertools.chain(*seconds)]


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        pytest.param(["AB1", "AB1"], ["AB1"], id="announced-twice"),
        pytest.param(["AB2?", "AB1"], ["AB1"], id="a-guess-gives-way"),
        pytest.param(["AC3?", "BC2", "AB1"], ["AB1", "BC2"], id="a-guess-that-skipped-a-head"),
        pytest.param(["AB1?", "BA2", "AB3"], ["AB1?", "BA2", "AB3"], id="a-later-move-is-another"),
    ],
)
def test_history(recorded, expected):
    """A move is written as its two heads and its second, with `?` where it was inferred."""
    moves = {
        text: HeadMove(1, None, 1, 1, int(text[2]), text[0], text[1], "webhook", "?" in text)
        for text in recorded
    }
    assert history([moves[text] for text in recorded]) == [moves[text] for text in expected]
