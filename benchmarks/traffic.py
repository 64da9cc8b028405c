"""Endless streams of deliveries about the repositories of a simulated GitHub."""

import itertools
import json
import random
import uuid
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from pydoc_data.topics import topics
from typing import NamedTuple

from benchmarks.templates import Template, number, text
from fixtures import bodies, payloads
from fixtures.bodies import Json, timestamp
from fixtures.github import GitHub, Pull, Repository
from store.vocabulary import DAY

ACCOUNTS = 20
PULLS_IN_A_REPOSITORY = 10
# Real prose, so that titles and descriptions compress no better than people's do.
WORDS = " ".join(topics.values()).split()


class Planned(NamedTuple):
    guid: str
    template: Template
    values: dict[str, str]
    # Makes the simulated GitHub agree with the delivery.
    happen: Callable[[], object] | None = None

    def body(self) -> bytes:
        return self.template.fill(self.values)


def busy_world(repositories: int) -> GitHub:
    github = GitHub()
    # Deliveries are dated onwards from here, and must not reach the future.
    github.advance(-DAY)
    github.tick = 0
    with github.quietly():
        installations = [github.install(f"team-{n}") for n in range(ACCOUNTS)]
        for n in range(repositories):
            repository = installations[n % ACCOUNTS].add_repository(f"service-{n}")
            for branch in range(PULLS_IN_A_REPOSITORY):
                repository.open_pull(f"change-{n}-{branch}")
    return github


def head_moves(repositories: Sequence[Repository]) -> Iterator[Planned]:
    """Each has a new id, a later `updated_at` and a new head, so each changes stored state."""
    chance = random.Random(repositories[0].id)
    templates = {repository: _synchronize(repository) for repository in repositories}
    pulls = [pull for repository in repositories for pull in repository.pulls.values()]
    # One order for every lap keeps a pull request's deliveries from overtaking each other.
    chance.shuffle(pulls)
    fixed = {pull: _what_stays(pull, chance) for pull in pulls}
    heads = {pull: pull.head_sha for pull in pulls}
    for at in itertools.count(max(pull.updated_at for pull in pulls) + 1):
        for pull in pulls:
            before, heads[pull] = heads[pull], chance.randbytes(20).hex()
            values = fixed[pull] | {"before": before, "after": heads[pull], "at": timestamp(at)}
            happen = partial(_move, pull, heads[pull], at, chance.random() < 0.05)
            yield Planned(str(uuid.uuid4()), templates[pull.repository], values, happen)


def mixture(repositories: Sequence[Repository]) -> Iterator[Planned]:
    chance = random.Random(0)
    streams = {
        head_moves(repositories): 45,
        _pushes(repositories, "topic", commits=1): 15,
        _pushes(repositories, "main", commits=3): 5,
        _pushes(repositories[:3], "import", commits=500): 1,
        _check_runs(repositories): 34,
    }
    while True:
        yield from map(next, chance.choices(list(streams), list(streams.values()), k=100))


MIXTURE = "45% head moves, 20% pushes (a quarter to a base), 1% pushes of 500 commits, 34% unused"


def _pushes(repositories: Sequence[Repository], branch: str, commits: int) -> Iterator[Planned]:
    chance = random.Random(branch)
    templates = {each: _push(each, branch, commits, chance) for each in repositories}
    for repository in itertools.cycle(repositories):
        before, after = chance.randbytes(20).hex(), chance.randbytes(20).hex()
        values = {"before": before, "after": after}
        happen = partial(repository.push, branch, sha=after)
        yield Planned(str(uuid.uuid4()), templates[repository], values, happen)


def _check_runs(repositories: Sequence[Repository]) -> Iterator[Planned]:
    """An event that hookstate has no use for."""
    chance = random.Random(1)
    run = {"id": number("id"), "status": "completed", "output": {"summary": text("summary")}}
    templates = [
        Template("check_run", payloads.repository("completed", each) | {"check_run": run})
        for each in repositories
    ]
    for run_id, template in enumerate(itertools.cycle(templates), 1):
        yield Planned(
            str(uuid.uuid4()), template, {"id": str(run_id), "summary": _prose(chance, 80)}
        )


def _synchronize(repository: Repository) -> Template:
    blank = copy(repository.pulls[1])
    blank.id, blank.number, blank.node_id = number("id"), number("number"), text("node")
    blank.head_ref, blank.head_sha = text("branch"), text("after")
    payload = payloads.pull_request(
        "synchronize", blank, before=text("before"), after=text("after")
    )
    author = bodies.user(bodies.User(f"user-{repository.id % 1000}", repository.id % 10**6))
    payload["sender"] = author
    payload["pull_request"] |= {
        "title": text("title"),
        "body": text("body"),
        "updated_at": text("at"),
        "user": author,
    }
    return Template("pull_request", payload)


def _push(repository: Repository, branch: str, commits: int, chance: random.Random) -> Template:
    payload = payloads.push(repository, branch, "1" * 40, "2" * 40)
    described: Json = payload["head_commit"]
    payload["commits"] = [
        described | {"id": chance.randbytes(20).hex(), "message": _prose(chance, 20)}
        for _ in range(commits)
    ]
    return Template("push", payload | {"before": text("before"), "after": text("after")})


def _what_stays(pull: Pull, chance: random.Random) -> dict[str, str]:
    return {
        "id": str(pull.id),
        "number": str(pull.number),
        "node": pull.node_id,
        "branch": pull.head_ref,
        "title": _prose(chance, 8),
        "body": _prose(chance, chance.randrange(20, 300)),
    }


def _prose(chance: random.Random, words: int) -> str:
    """Escaped, for a place between JSON's quotes."""
    start = chance.randrange(len(WORDS) - words)
    return json.dumps(" ".join(WORDS[start : start + words]))[1:-1]


def _move(pull: Pull, head: str, at: int, conflicting: bool) -> None:
    with pull.repository.world.quietly():
        pull.push(conflicting, sha=head)
    pull.updated_at = at
