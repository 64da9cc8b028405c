"""From a base push to a proved trigger, and on to a claim: how long, and for how many requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import asynccontextmanager
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks import stored
from benchmarks.report import REPORTED, Row, duration
from benchmarks.service import GITHUB_LATENCY_SECONDS, NO_TIMERS, Hookstate, serving
from benchmarks.sizes import Sizes
from benchmarks.spending import spent
from fixtures.github import GitHub, Pull, Repository
from reconcile.conflicts.line_digests import MOST_LINES
from reconcile.conflicts.proof import LARGEST_FILE_BYTES
from store.apply.pull_order import API_LAG_SECONDS

TIMED_PUSHES = 3
NEW_CONFLICTS, STANDING_CONFLICTS = 10, 50
FILES_FOR_EACH_REPOSITORY = 10
BURST, BURST_PAUSE_SECONDS = 50, 0.02
STALE_ANSWERS = 2
LARGE_FOLDER = 3000
REFUSED_CLAIMS = 100
# A push costs one more request this much later, for the watched files. It is counted too.
FOLLOW_UP_SECONDS = API_LAG_SECONDS + 1


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    many, files = sizes.pulls_on_one_base, sizes.repositories * FILES_FOR_EACH_REPOSITORY
    github = GitHub()
    with github.quietly():
        new, standing, bursting = (_repository(github, many) for _ in range(3))
        timed = [_repository(github, 5) for _ in range(2 * TIMED_PUSHES)]
        large = _repository(github, 5, files)
        _push(standing, list(standing.pulls.values())[:: many // min(many, STANDING_CONFLICTS)])
    async with _watching(folder, github) as hookstate:
        for unknown_reads, how in ((1, "after an `UNKNOWN`"), (0, "with no `UNKNOWN` first")):
            costs = [
                await _until_trigger(hookstate, github, timed.pop(), unknown_reads)
                for _ in range(TIMED_PUSHES)
            ]
            delays = [delay for delay, _ in costs]
            yield Row(
                f"Base push to a proved trigger in the feed, {how}, three folders deep",
                "Under 2 s",
                f"median {duration(median(delays))}, slowest {duration(max(delays))}",
                max(delays) < 2,
            )
        (_, usual), (delay, requests) = costs[0], await _until_trigger(hookstate, github, large, 0)
        yield Row(
            f"The same in a repository of {files:,} files",
            "About what a small one costs",
            f"{duration(delay)}; {requests} requests against {usual}",
            delay < 2 and requests <= usual + 1,
        )

        await hookstate.idle(horizon=FOLLOW_UP_SECONDS)
        under = f"GitHub requests after a base push under {many} open pull requests"
        victims = list(new.pulls.values())[:: many // NEW_CONFLICTS]
        requests = await _requests_for(github, _pushing(hookstate, github, new, victims))
        yield Row(
            f"{under}, {len(victims)} new conflicts", "35 or fewer", str(requests), requests <= 35
        )
        count = _live_triggers(hookstate, standing)
        requests = await _requests_for(github, _pushing(hookstate, github, standing, []))
        yield Row(
            f"The same, {count} standing conflicts", "20 or fewer", str(requests), requests <= 20
        )
        one, burst = [
            await _requests_for(github, _pushing(hookstate, github, bursting, [pull], pushes))
            for pull, pushes in ((bursting.pulls[1], 1), (bursting.pulls[2], BURST))
        ]
        yield Row(
            f"The same, one new conflict after {BURST} pushes {BURST_PAUSE_SECONDS} s apart",
            "At most 3x one push",
            f"{burst} against {one}: {burst / one:.1f}x",
            burst <= 3 * one,
        )
        async for row in _asking(hookstate, github):
            yield row
        yield _memory(hookstate, "Peak memory through those merges")
        await _merge_the_largest(hookstate, github)
        yield _memory(
            hookstate,
            f"The same after {STANDING_CONFLICTS} first merges in a folder of {LARGE_FOLDER:,} "
            "files, and then one of the largest file that is merged",
        )


def _memory(hookstate: Hookstate, what: str) -> Row:
    memory = hookstate.peak_megabytes()
    return Row(what, "Under 170 MB", f"{memory:.0f} MB", memory < 170)


async def _asking(hookstate: Hookstate, github: GitHub) -> AsyncIterator[Row]:
    await hookstate.request("PUT", "/v1/factories/default", json={"resolveConflicts": True})
    [trigger] = (await hookstate.get("/v1/conflict-triggers", limit=1))["data"]
    path = f"/v1/conflict-triggers/{trigger['id']}"
    requests = await _requests_for(github, hookstate.request("POST", f"{path}/verify"))
    what = "GitHub requests for a `verify` when nothing has moved"
    yield Row(what, "4 or fewer", str(requests), requests <= 4)

    await hookstate.request("POST", f"{path}/claim", json={"holder": "first"})
    github.requests.clear()
    url, headers = (
        f"{hookstate.server.url}{path}/claim",
        {"Authorization": f"Bearer {hookstate.key}"},
    )
    delays = []
    for _ in range(REFUSED_CLAIMS):
        began = time.perf_counter()
        async with hookstate.session.post(
            url, json={"holder": "second"}, headers=headers
        ) as answer:
            if (await answer.json())["error"]["code"] != "conflict_claimed":
                raise RuntimeError(f"a second claim was answered {answer.status}")
        delays.append(time.perf_counter() - began)
    requests = spent(github.requests).requests
    yield Row(
        f"GitHub requests for {REFUSED_CLAIMS} refused claims",
        "None",
        f"{requests}; each is answered in {duration(median(delays))}",
        requests == 0,
    )


async def _merge_the_largest(hookstate: Hookstate, github: GitHub) -> None:
    width = LARGEST_FILE_BYTES // MOST_LINES - 1
    longest = "".join(f"\n{line:0{width}}" for line in range(MOST_LINES - 1))
    files = {f"lib/module{number}.py": f"\n{number}" for number in range(LARGE_FOLDER)}
    with github.quietly():
        repository = _repository(github, 0)
        repository.push(files=files | {"lockfile": longest})
        edited = dict(islice(files.items(), STANDING_CONFLICTS)) | {"lockfile": longest}
        for path, text in edited.items():
            repository.push(files={"lib/notes.txt": path})  # so that each has its own merge base
            repository.open_pull(files={path: "head" + text})
        repository.push(files={path: "base" + text for path, text in edited.items()})
    await hookstate.reconcile("installations")
    await hookstate.idle(horizon=2)
    _expect_true_triggers(hookstate, repository)


async def with_stale_answers(folder: Path, sizes: Sizes) -> Row:
    github = GitHub()
    with github.quietly():
        repository = _repository(github, sizes.pulls_on_one_base)
    async with _watching(folder, github, SETTLE_SECONDS=sizes.settle_seconds) as hookstate:
        settle = (await hookstate.get("/v1/capabilities"))["data"]["settleSeconds"]
        github.unknown_reads = 0
        github.requests.clear()
        _push(repository, [repository.pulls[1]])
        for pull in repository.pulls.values():
            pull.repeat_stale(STALE_ANSWERS)
        await github.deliver()
        await asyncio.sleep(settle + 5)
        _expect_true_triggers(hookstate, repository)
        return Row(
            f"GitHub requests after a base push under {sizes.pulls_on_one_base} open pull "
            f"requests, when GitHub gives its old answers {STALE_ANSWERS} more times and never "
            "says `UNKNOWN`",
            REPORTED,
            f"{spent(github.requests).requests} in the {settle + 5:.0f} s that it takes to settle",
        )


@asynccontextmanager
async def _watching(folder: Path, github: GitHub, **settings: object) -> AsyncIterator[Hookstate]:
    async with github, serving(folder, github, **NO_TIMERS, **settings) as hookstate:
        await hookstate.idle()
        github.latency, github.webhook_url = GITHUB_LATENCY_SECONDS, hookstate.server.webhook_url
        yield hookstate


def _repository(github: GitHub, pulls: int, other_files: int = 0) -> Repository:
    """Each pull request edits a file of its own, and all of them merge."""
    [installation] = github.live_installations() or [github.install("acme")]
    repository = installation.add_repository(f"service-{len(github.repositories)}")
    if other_files:
        repository.fill(other_files)
    repository.push(files={_path(number): _text(number) for number in range(1, pulls + 1)})
    for number in range(1, pulls + 1):
        repository.open_pull(files={_path(number): _text(number, "head")})
    return repository


def _path(number: int) -> str:
    return f"lib/{number // 100}/{number // 10 % 10}/module{number}.py"


def _text(number: int, first_line: str = "") -> str:
    return first_line + "".join(f"\nvalue_{number}_{line} = {line}" for line in range(300))


def _push(repository: Repository, victims: Collection[Pull]) -> None:
    """Besides its conflicts, each push changes the folders that the pull requests do."""
    folders = {_path(number).rpartition("/")[0] for number in repository.pulls}
    notes = {f"{folder}/notes.txt": repository.branches["main"] for folder in folders}
    repository.push(files=notes | {_path(p.number): _text(p.number, "base") for p in victims})


async def _until_trigger(
    hookstate: Hookstate, github: GitHub, repository: Repository, unknown_reads: int
) -> tuple[float, int]:
    """The time, and the requests made in it."""
    cursor = await hookstate.feed_head()
    _push(repository, [repository.pulls[1]])
    repository.pulls[1].stay_unknown(unknown_reads)
    github.requests.clear()
    began = time.perf_counter()
    await github.deliver()
    await hookstate.get("/v1/events", cursor=cursor, type="conflict.detected", wait=30)
    # Any read of watched files so soon follows from an earlier push.
    own = (each for each in github.requests if "query Files" not in each.query)
    cost = time.perf_counter() - began, spent(own).requests
    _expect_true_triggers(hookstate, repository)
    await hookstate.idle(horizon=0.6)
    return cost


async def _pushing(
    hookstate: Hookstate,
    github: GitHub,
    repository: Repository,
    victims: Collection[Pull],
    pushes: int = 1,
) -> None:
    for push in range(1, pushes + 1):
        # Only the last push makes a conflict, so that skipping it would show.
        _push(repository, victims if push == pushes else [])
        await github.deliver()
        await asyncio.sleep(BURST_PAUSE_SECONDS)
    await hookstate.idle(horizon=FOLLOW_UP_SECONDS)
    _expect_true_triggers(hookstate, repository)


async def _requests_for(github: GitHub, action: Awaitable[object]) -> int:
    github.requests.clear()
    await action
    return spent(github.requests).requests


def _live_triggers(hookstate: Hookstate, repository: Repository, condition: str = "TRUE") -> int:
    live = f"triggers WHERE ended_at IS NULL AND repository_id = {repository.id} AND {condition}"
    return stored.count(hookstate.database, live)


def _expect_true_triggers(hookstate: Hookstate, repository: Repository) -> None:
    """One for each conflict, proved against the base's present tip."""
    proved = _live_triggers(hookstate, repository, f"base_sha = '{repository.branches['main']}'")
    if proved != (conflicts := sum(pull.conflicting for pull in repository.pulls.values())):
        raise RuntimeError(f"{repository} has {proved} proved triggers for {conflicts} conflicts")
