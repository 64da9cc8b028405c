"""Signed payloads with fields missing, null, mistyped or huge, between sound deliveries."""

import asyncio
import itertools
import json
import uuid
from functools import reduce
from operator import getitem
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from fixtures.github import BUILD_PERMISSIONS, GitHub
from store import deliveries
from tests.support.descriptions import shared_folder

MISSING = object()
ODD_TEXT = ["", "/", "a/b/c", "é" * 512, "x" * 100_000, "a\x00b", "\ud800", "\udc00\ud800", "\n"]
ODD_TIMES = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2019-05-15T15:20:33"]
ODD_NUMBERS = [0, -1, 2**31, 2**63 - 1, 2**63, 10**400, 1.5, 1e308]
ODD_OTHERS = [MISSING, None, True, [], [None], {}, {"id": None}, {"\x00": "\ud800"}]
# A payload has hundreds of fields that are never decoded, so most draws go to these.
FIELDS_IN_USE = {
    *("action", "number", "id", "node_id", "before", "after", "created", "deleted", "ref", 0),
    *("installation", "account", "login", "target_id", "html_url", "suspended_at"),
    *("permissions", "contents", "repositories", "repositories_added", "repositories_removed"),
    *("repository", "full_name", "owner", "default_branch"),
    *("pull_request", "state", "updated_at", "head", "base", "sha", "repo", "draft", "merged"),
    *("repository_ruleset", "name", "enforcement", "source_type"),
}


def real_payloads():
    paths = sorted((shared_folder() / "github/payloads").glob("*/*.json"))
    return [(path.parent.name, json.loads(path.read_bytes())) for path in paths]


def built_payloads():
    github = GitHub()
    github.app_permissions = BUILD_PERMISSIONS | {"administration": "read"}
    origin = github.install("origin")
    repo = origin.add_repository("app")
    pull = repo.open_pull()
    pull.push()
    pull.retarget("release")
    pull.merge()
    repo.add_ruleset().edit(enforcement="evaluate")
    origin.add_ruleset().delete()
    repo.protect()
    repo.rename("site")
    origin.accept()
    origin.rename_account("source")
    repo.transfer(github.install("target"))
    repo.delete()
    origin.suspend()
    origin.uninstall()
    return [(each.event, each.payload) for each in github.outbox]


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def with_fresh_ids(value, shift):
    """A copy about other things, which is not old news after the examples before it."""
    if isinstance(value, list):
        return [with_fresh_ids(each, shift) for each in value]
    if not isinstance(value, dict):
        return value
    copy = {key: with_fresh_ids(each, shift) for key, each in value.items()}
    return copy | {"id": copy["id"] + shift} if isinstance(copy.get("id"), int) else copy


def mutate(payload, changes):
    # Innermost first, so that each path is still there when its turn comes.
    for (*parents, key), value in sorted(changes.items(), key=lambda change: -len(change[0])):
        holder = reduce(getitem, parents, payload)
        if value is MISSING and isinstance(holder, dict):
            del holder[key]
        else:
            holder[key] = None if value is MISSING else value
    return payload


def mutations(event, payload):
    paths = list(paths_in(payload))
    in_use = [path for path in paths if FIELDS_IN_USE.issuperset(path)]
    path = st.sampled_from(in_use * (4 * len(paths) // len(in_use)) + paths)
    value = st.sampled_from(ODD_OTHERS + ODD_TEXT + ODD_NUMBERS + ODD_TIMES)
    changes = st.dictionaries(path, value, min_size=1, max_size=2)
    return st.tuples(st.just(event), st.just(Sample(payload)), changes)


class Sample(dict):
    def __repr__(self):
        """A failure's report stays readable."""
        return f"<payload with action {self.get('action')}>"


async def read_all_that_changed(gateway, cursor):
    paths = {"/v1/repositories/access", "/v1/installations"}
    for event in await gateway.events(cursor=cursor):
        if event["installationId"]:
            paths.add(f"/v1/installations/{event['installationId']}")
        if event["repository"]:
            repository = f"/v1/repositories/{quote(event['repository'])}"
            paths |= {f"{repository}/access", f"{repository}/pulls"}
            if number := event["data"].get("number"):
                paths.add(f"{repository}/pulls/{number}/head-moves")
    for path in paths:
        assert (await gateway.get(path)).status < 500, path


@pytest.mark.parametrize("payloads", [real_payloads, built_payloads])
@pytest.mark.parametrize(
    "examples", [60, pytest.param(2000, marks=[pytest.mark.soak, pytest.mark.timeout(900)])]
)
async def test_no_mutation_breaks_the_service_or_a_neighbour(
    start, github, repo, payloads, examples
):
    receiver = await start(reconciling=False)
    loop, shifts = asyncio.get_running_loop(), itertools.count(10**12, 10**12)

    async def send_between_neighbours(event, sample, changes):
        shift, guid, cursor = next(shifts), str(uuid.uuid4()), await receiver.cursor()
        neighbours = [repo.open_pull(), repo.open_pull()]
        before, after = github.forget()
        # The first commit keeps the disk busy, so the other three usually share the next.
        answers = await asyncio.gather(
            receiver.send("ping", {}),
            receiver.send(before.event, before.body),
            receiver.send(event, mutate(with_fresh_ids(sample, shift), changes), guid),
            receiver.send(after.event, after.body),
        )
        assert [answer.status for answer in answers] == [202] * 4
        for pull in neighbours:
            assert (await receiver.pull(repo, pull.number))["headSha"] == pull.head_sha
        # What is unfit is stopped by its shape. Any other error is a fault in applying it.
        error = (await receiver.store.read(deliveries.find, guid))[0].error
        assert error is None or error.startswith(("ValidationError", "ValueError"))
        await read_all_that_changed(receiver, cursor)

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([mutations(event, payload) for event, payload in payloads()]))
    def check(mutation):
        asyncio.run_coroutine_threadsafe(send_between_neighbours(*mutation), loop).result()

    await asyncio.to_thread(check)
