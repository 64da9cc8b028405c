"""Payloads recorded from GitHub, each sent to an empty store."""

import uuid

import pytest

from store import deliveries
from tests.support.descriptions import shared_folder

HELLO, MOVED = "Codertocat/Hello-World", "Octocoders/Hello-World"
HEAD = "ec26c3e57ca3a959ca5aad62de7213c562f8c821"
FORMER_HEAD = "f95f852bd8fca8fcc58a9a2d6c842781e32a215e"
# Or a pull request that was closed back then would be pruned at once.
SINCE_RECORDING_DAYS = 36_500
NOTHING = {"events": [], "installations": {}, "repositories": {}, "pulls": {}, "moves": []}


def repository(name, installation=None, default_branch="master"):
    """A payload that names a repository. Those of repository webhooks name no installation."""
    owner = name.partition("/")[0]
    return NOTHING | {
        "events": ["repository.added"],
        "installations": {installation: (owner, "active", None)} if installation else {},
        "repositories": {name: (installation, default_branch)},
    }


def pull(installation=1, state="open", draft=False, moved=False):
    events = ["repository.added", f"pull_request.{'opened' if state == 'open' else 'closed'}"]
    return repository(HELLO, installation) | {
        "events": events + ["pull_request.head_moved"] * moved,
        "pulls": {2: (state, "changes", HEAD, "master", draft, False, "unknown")},
        "moves": [(FORMER_HEAD, HEAD)] * moved,
    }


def installation(id, account, status, contents, events, holds=None):
    return NOTHING | {
        "events": events,
        "installations": {id: (account, status, contents)},
        "repositories": {holds: (id, None)} if holds else {},
    }


CREATED = "installation.created"
EXPECTED = {
    "branch_protection_rule/created": repository("octo-org/octo-repo", None, "main"),
    "branch_protection_rule/deleted": repository("octo-org/octo-repo", None, "main"),
    "branch_protection_rule/edited": repository("octo-org/octo-repo", None, "main"),
    # Deleting a branch also sends a push, which says all that is needed.
    "delete/payload": NOTHING,
    "delete/with-installation": NOTHING,
    "installation/created": installation(
        957387, "Codertocat", "active", "write", [CREATED, "repository.added"], holds=HELLO
    ),
    "installation/deleted": installation(2, "octocat", "deleted", "read", ["installation.deleted"]),
    "installation/new_permissions_accepted": installation(
        957387, "Codertocat", "active", "write", [CREATED, "installation.permissions_changed"]
    ),
    "installation/suspend": installation(
        16598467, "Codertocat", "suspended", "write", [CREATED, "installation.suspended"]
    ),
    "installation_repositories/added": installation(
        957387, "Codertocat", "active", "write", [CREATED, "repository.added"], "Codertocat/Space"
    ),
    "meta/deleted": NOTHING,
    "ping/payload": NOTHING,
    "ping/with-app_id": NOTHING,
    "pull_request/assigned": pull(),
    "pull_request/assigned.with-organization": pull(),
    "pull_request/closed": pull(state="closed"),
    "pull_request/converted_to_draft": pull(installation=None, draft=True),
    "pull_request/converted_to_draft.with-organization": pull(installation=None, draft=True),
    "pull_request/labeled": pull(),
    "pull_request/locked": pull(),
    "pull_request/locked.with-organization": pull(),
    "pull_request/opened": pull(),
    "pull_request/opened.with-organization": pull(),
    "pull_request/ready_for_review": pull(installation=None),
    "pull_request/ready_for_review.with-installation": pull(),
    "pull_request/reopened": pull(),
    "pull_request/review_requested": pull(),
    "pull_request/synchronize": pull(moved=True),
    "pull_request/unassigned": pull(),
    "pull_request/unlabeled": pull(),
    "pull_request/unlabeled.with-organization": pull(),
    "pull_request/unlocked.with-organization": pull(),
    "push/payload": repository(HELLO),
    "push/with-installation": repository(HELLO, 1),
    "push/with-new-branch": repository(HELLO, 1),
    "push/with-organization": repository(HELLO),
    "repository/created": repository(MOVED),
    "repository/edited.with-default_branch-edit": repository(MOVED),
    "repository/privatized": repository(HELLO),
    "repository/publicized": repository(HELLO),
    "repository/publicized.with-organization": repository(HELLO),
    "repository/renamed": repository(MOVED, 1),
    "repository/transferred": repository(MOVED),
    "repository/transferred.with-installation": repository(MOVED, 1),
}


def payload_files():
    return {
        f"{path.parent.name}/{path.stem.removesuffix('.payload')}": path
        for path in sorted((shared_folder() / "github/payloads").glob("*/*.json"))
    }


async def state(gateway):
    seen = NOTHING | {"events": await gateway.event_types()}
    seen["installations"] = {
        each["id"]: (each["account"], each["status"], each["permissions"].get("contents"))
        for each in await gateway.every("/v1/installations")
    }
    seen["repositories"] = {
        each["repository"]: ((each["installation"] or {}).get("id"), each["defaultBranch"])
        for each in await gateway.every("/v1/repositories/access")
    }
    path = f"/v1/repositories/{HELLO}/pulls/2"
    if (answer := await gateway.get(path)).status != 404:
        fields = "state", "headRef", "headSha", "baseRef", "draft", "fromFork", "mergeability"
        seen["pulls"] = {2: tuple(answer.data[name] for name in fields)}
        moves = await gateway.every(f"{path}/head-moves")
        seen["moves"] = [(move["before"], move["after"]) for move in moves]
    return seen


def test_every_payload_has_an_expectation():
    assert payload_files().keys() == EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
async def test_a_payload_leaves_the_right_state_once(start, name):
    path, guid = payload_files()[name], str(uuid.uuid4())
    receiver = await start(reconciling=False, retention_days=SINCE_RECORDING_DAYS)

    for status in (202, 200):
        assert (await receiver.send(path.parent.name, path.read_bytes(), guid)).status == status
        assert await state(receiver) == EXPECTED[name]
    assert await receiver.store.read(deliveries.latest, None, failed=True) == []


async def test_all_of_them_together(start):
    paths = payload_files().values()
    receiver = await start(reconciling=False, retention_days=SINCE_RECORDING_DAYS)

    for path in paths:
        assert (await receiver.send(path.parent.name, path.read_bytes())).status == 202

    assert await receiver.store.read(deliveries.latest, None, failed=True) == []
    # The closing is the latest news of the pull request, and the first of its second to arrive.
    assert (await state(receiver))["pulls"] == pull(state="closed")["pulls"]
