"""Three views of one state, in one shape: the feed's, the API's and GitHub's own."""

import asyncio
import time

from store.apply.feed import ID_STEP

INSTALLATION = ("account", "status", "permissions")
REPOSITORY = ("repository", "installationId", "defaultBranch", "archived")
PULL = ("state", "headRef", "headSha", "baseRef", "draft")
CONFLICT = ("headSha", "baseRef")
TRIGGER = ("id", *CONFLICT)
RULESET = ("name", "enforcement", "repositoryId")

UNCHECKED = {"pullRequest": "unknown", "requiredApprovals": None, "appCanBypass": False}
# The field that an event's `before` is about.
CHANGED_FIELD = {
    "installation.permissions_changed": "permissions",
    "installation.renamed": "account",
    "repository.renamed": "repository",
    "repository.default_branch_changed": "defaultBranch",
    "pull_request.retargeted": "baseRef",
    "pull_request.closed": "state",
    "pull_request.reopened": "state",
}


def pick(thing, fields):
    return {field: thing[field] for field in fields}


def verdict(protection):
    """Learning that the App cannot bypass the rules is no event."""
    return pick(protection, UNCHECKED) | {"appCanBypass": bool(protection["appCanBypass"])}


class FeedReplica:
    """What a gateway knows from the feed alone. It objects to an event told twice or left out."""

    def __init__(self):
        self.position = {}
        self.events = []
        self.installations, self.repositories, self.protections = {}, {}, {}
        self.pulls, self.triggers, self.rulesets = {}, {}, {}
        self._told = set()
        # After a transfer, the new owner is told of each pull request as if for the first time.
        self._may_be_told_again = set()

    async def follow(self, gateway):
        """Read to the end of the feed, and return the new events."""
        known = len(self.events)
        while self.take(await gateway.get("/v1/events", **self.position)):
            pass
        return self.events[known:]

    def take(self, page):
        for event in page.data:
            if self.events:
                count, last = (int(each["id"]) // ID_STEP for each in (event, self.events[-1]))
                assert count == last + 1, f"out of turn: {event}"
            self.events.append(event)
            subject, _, action = event["type"].partition(".")
            getattr(self, f"_on_{subject}")(action, event["data"], event)
        self.position = {"cursor": page.body["pagination"]["cursor"]}
        return page.data

    def state(self):
        state = {("installation", id): each for id, each in self.installations.items()}
        for id, repository in self.repositories.items():
            state["repository", id] = repository
            state["protection", id] = self.protections.get(id, UNCHECKED)
        for (id, number), pull in self.pulls.items():
            if id in self.repositories and pull["state"] == "open":
                state["pull", id, number] = pull
        return state | {("trigger", *key): each for key, each in self.triggers.items()}

    def _on_installation(self, action, data, event):
        held = self.installations.get(data["id"])
        if action == "deleted":
            # Only GitHub's announcement is final. A deletion inferred from a read may be undone.
            if event["source"] == "webhook":
                self._once("uninstalled", data["id"])
            self.installations.pop(data["id"], None)
            return
        assert ("uninstalled", data["id"]) not in self._told, f"back from deletion: {event}"
        assert (held is None) == (action == "created"), event
        # The first news of an installation can be a change from permissions never known.
        if data.get("before", True) is not None:
            _must_change(held, pick(data, INSTALLATION), event)
        self.installations[data["id"]] = pick(data, INSTALLATION)

    def _on_repository(self, action, data, event):
        id = data["repositoryId"]
        if action == "added":
            self._may_be_told_again |= {key for key in self.pulls if key[0] == id}
        if action == "removed":
            assert self.repositories.pop(id, None), f"removed twice: {event}"
            self.protections.pop(id, None)
        elif action == "added" or id in self.repositories:
            assert (id in self.repositories) != (action == "added"), f"added twice: {event}"
            _must_change(self.repositories.get(id), pick(data, REPOSITORY), event)
            self.repositories[id] = pick(data, REPOSITORY)

    def _on_protection(self, action, data, event):
        self.protections[event["repositoryId"]] = verdict(data)

    def _on_pull_request(self, action, data, event):
        key = data["repositoryId"], data["number"]
        if key in self._may_be_told_again and "before" not in data:
            del self.pulls[key]
        self._may_be_told_again.discard(key)
        held = self.pulls.get(key)
        assert held is None if action == "opened" else held or action == "closed", event
        if event["deliveryId"]:
            self._once(action, event["deliveryId"], "before" in data)
        # Each event of one change shows the whole result, so only its own field moves here.
        if held and (field := CHANGED_FIELD.get(event["type"])):
            assert held[field] == data["before"] != data["after"], (held, event)
            held = held | {field: data["after"]}
        elif action == "head_moved":
            # An announced move can start from a head whose own delivery is still on its way.
            assert event["deliveryId"] or held["headSha"] == data["before"], (held, event)
            held = held | {"headSha": data["after"]}
        elif action == "edited":
            assert pick(held, data["before"]) == data["before"] != data["after"], (held, event)
            held = held | data["after"]
        self.pulls[key] = held or pick(data, PULL)

    def _on_conflict(self, action, data, event):
        key = data["repositoryId"], data["pullRequest"]
        if action == "released":
            assert key in self.triggers, f"released, but not live: {event}"
            return
        self._once(action, data["id"])
        if action == "detected":
            assert event["source"] == "reconcile", f"not from a read: {event}"
            assert key not in self.triggers, f"a second live trigger: {event}"
            self.triggers[key] = pick(data, TRIGGER)
        else:
            assert self.triggers.pop(key) == pick(data, TRIGGER), event

    def _on_ruleset(self, action, data, event):
        key = data["id"], data["accountId"]
        if data["state"] != "present":
            self.rulesets.pop(key, None)
        else:
            assert action == "edited" or key not in self.rulesets, f"created twice: {event}"
            self.rulesets[key] = pick(data, RULESET)

    def _on_file(self, action, data, event):
        """Files are read from their own route."""

    def _on_factory(self, action, data, event):
        """Says only that lists may have changed for a tenant."""

    def _once(self, *what):
        assert what not in self._told, f"told twice: {what}"
        self._told.add(what)


def _must_change(held, now, event):
    assert held != now, f"nothing changed: {event}"
    if field := CHANGED_FIELD.get(event["type"]):
        assert held[field] == event["data"]["before"], (held, event)


async def shown(gateway):
    """What the API's lists say."""
    state = {}
    for each in await gateway.every("/v1/installations"):
        # One that only a repository's delivery has named is not news until it has been read.
        if each["status"] != "deleted" and each["permissions"]:
            state["installation", each["id"]] = pick(each, INSTALLATION)
    for report in await gateway.every("/v1/repositories/access"):
        if report["installation"] is None:
            continue
        id, holder = report["repositoryId"], {"installationId": report["installation"]["id"]}
        holder["archived"] = any(each["code"] == "archived" for each in report["findings"])
        state["repository", id] = pick(report | holder, REPOSITORY)
        state["protection", id] = verdict(report["protection"])
        pulls = await gateway.get(f"/v1/repositories/{report['repository']}/pulls")
        # It may have been renamed since the report.
        for pull in pulls.data if pulls.status != 404 else ():
            state["pull", id, pull["number"]] = pick(pull, PULL)
            state["mergeability", id, pull["number"]] = pull["mergeability"]
    for each in await gateway.triggers():
        state["trigger", each["repositoryId"], each["pullRequest"]] = pick(each, TRIGGER)
    return state


def without(kind, state):
    return {key: value for key, value in state.items() if key[0] != kind}


def pull_on_github(pull):
    values = pull.state, pull.head_ref, pull.head_sha, pull.base_ref, pull.draft
    return dict(zip(PULL, values, strict=True))


def truth(github):
    """All that the App may read. A trigger's id is not GitHub's to know."""
    state = {}
    for installation in github.live_installations():
        state["installation", installation.id] = {
            "account": installation.login,
            "status": "suspended" if installation.suspended else "active",
            "permissions": installation.permissions,
        }
        for repo in () if installation.suspended else installation.repositories.values():
            state |= _repository_truth(repo)
    return state


def _repository_truth(repo):
    rulesets = repo.active_rulesets(repo.default_branch)
    rules = [(r.approvals, r.bypass != "never") for r in rulesets if r.rule == "pull_request"]
    if classic := repo.classic_on(repo.default_branch):
        rules.append((classic.approvals, classic.exempt))
    approvals = [count for count, _ in rules]
    state = {
        ("repository", repo.id): {
            "repository": repo.full_name,
            "installationId": repo.installation.id,
            "defaultBranch": repo.default_branch,
            "archived": repo.archived,
        },
        ("protection", repo.id): {
            "pullRequest": "required" if approvals else "not_required",
            "requiredApprovals": max(approvals, default=None),
            "appCanBypass": bool(rules) and all(can_bypass for _, can_bypass in rules),
        },
    }
    for pull in repo.pulls.values():
        if pull.state == "open":
            key = repo.id, pull.number
            state["pull", *key] = pull_on_github(pull)
            state["mergeability", *key] = "conflicting" if pull.conflicting else "mergeable"
            if pull.conflicting:
                state["trigger", *key] = {"headSha": pull.head_sha, "baseRef": pull.base_ref}
    return state


def differences(state, github):
    """Where `shown` departs from `truth`, as {key: (shown, true)}."""
    suspended = {each.id for each in github.live_installations() if each.suspended}
    # Under a suspended installation the last good values stay, but no trigger may.
    unreadable = {
        key[1]
        for key, value in state.items()
        if key[0] == "repository" and value["installationId"] in suspended
    }
    stored = {
        key: pick(value, CONFLICT) if key[0] == "trigger" else value
        for key, value in state.items()
        if key[0] == "trigger" or key[1] not in unreadable
    }
    true = truth(github)
    for key in stored | true:
        repo = github.repositories.get(key[1])
        if repo and repo.archived and key[0] != "repository":
            # Nothing in it is followed, and no trigger may stay.
            true.pop(key, None)
            if key[0] != "trigger":
                stored.pop(key, None)
        elif key[0] == "protection" and key in true and _has_unreadable_protection(repo):
            del true[key]
            stored.pop(key, None)
    return unequal(stored, true)


def _has_unreadable_protection(repo):
    return repo.classic and "administration" not in repo.installation.permissions


async def converged(gateway, github, feed, seconds=60):
    """Wait until the API shows GitHub's state, and see that the feed has told the same."""
    deadline = time.monotonic() + seconds
    while wrong := differences(state := await shown(gateway), github):
        assert time.monotonic() < deadline, f"(stored, on GitHub): {wrong}"
        await asyncio.sleep(0.2)
    await feed.follow(gateway)
    untold = unequal(without("mergeability", state), feed.state())
    assert not untold, f"(stored, in the feed): {untold}"


def unequal(one, other):
    pairs = {key: (one.get(key), other.get(key)) for key in one | other}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
