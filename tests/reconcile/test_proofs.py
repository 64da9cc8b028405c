"""Merging through the API: what it finds, what it fetches, and what it remembers."""

import math

import pytest

from fixtures.github import faults, git
from fixtures.github.calls import Answer
from reconcile.conflicts import proof
from reconcile.conflicts.second_opinion import compare_with_github
from store.vocabulary import Priority
from tests.support.conflicts import after_next_read, count, is_compare, is_merging, opened, until
from tests.support.harness import eventually

SECRET = "a line of private source"


def text(first="first", last="last", lines=20, encoding="utf-8"):
    middle = "".join(f"{SECRET} {n}\n" for n in range(lines))
    return f"{first}\n{middle}{last}\n".encode(encoding)


def each_file(count, **options):
    return {f"many/{n:02}.txt": text(**options) for n in range(count)}


def three_ways(path, base, head, tip):
    return {path: base}, {path: head}, {path: tip}


def apart(path, **options):
    """Edits to the first line and to the last, which merge."""
    head, tip = text("café", **options), text(last="naïve", **options)
    return three_ways(path, text(**options), head, tip)


def clashing(path, **options):
    return three_ways(path, text(**options), text("café", **options), text("naïve", **options))


def both(one, other):
    return tuple(a | b for a, b in zip(one, other, strict=True))


OVER_512_KB = 18_000
TOO_LARGE = b"x" * (proof.LARGEST_FILE_BYTES + 1)
HUGE = three_ways("huge", TOO_LARGE, b"head", b"tip")
CLEAN = "clean"
# The files at the merge base, the head's edits and the base's; then what a trigger shows.
MERGES = {
    "apart": (apart("a/b/c.txt"), CLEAN),
    "clashing": (clashing("a/b/d.txt"), (["a/b/d.txt"], True)),
    "latin-1 apart": (apart("e.txt", encoding="latin-1"), CLEAN),
    "latin-1 clashing": (clashing("f.txt", encoding="latin-1"), (["f.txt"], True)),
    "cut by GraphQL": (apart("g.txt", lines=OVER_512_KB), CLEAN),
    "binary": (three_ways("h", b"\0a\n\n\n\nb", b"\0A\n\n\n\nb", b"\0a\n\n\n\nB"), (["h"], True)),
    "deleted and edited": (three_ways("i.txt", text(), None, text("new")), (["i.txt"], True)),
    "a name that is not UTF-8": (clashing(b"j\xff.txt"), (["j\\xff.txt"], True)),
    "more than are listed": (
        (each_file(25), each_file(25, first="head"), each_file(25, first="tip")),
        (sorted(each_file(20)), False),
    ),
    "past the budget": (both(clashing("k"), clashing("l", lines=30_000)), (["k"], False)),
    "too large to merge": (HUGE, "a file over 5,000,000 bytes"),
    "too many lines": (three_ways("n", b"\n" * 100_001, b"a", b"b"), "a file over 100,000 lines"),
    "only the last line's end": (three_ways("o", b"a\n", b"b\n", b"b"), (["o"], True)),
    "too large, and a conflict": (both(HUGE, clashing("m")), (["m"], False)),
}


async def test_what_a_merge_finds(start, github, repo, tmp_path):
    pulls = {}
    with github.quietly():
        for number, (name, ((base, head, tip), _)) in enumerate(MERGES.items()):
            branch = f"base-{number}"
            fork_point = repo.push(branch, files=base)
            pulls[name] = repo.open_pull(base=branch, files=head), fork_point
            repo.push(branch, files=tip)
        unrelated = repo.open_pull(unrelated=True)
        for pull in repo.pulls.values():
            pull.keep_saying("CONFLICTING")

    hookstate = await start()

    triggers = {each["pullRequest"]: each for each in await hookstate.triggers()}
    for name, (_, expected) in MERGES.items():
        pull, fork_point = pulls[name]
        shown, trigger = await hookstate.pull(repo, pull.number), triggers.get(pull.number)
        assert shown["disputed"] == (expected == CLEAN), name
        if isinstance(expected, tuple):
            assert (trigger["conflictingFiles"], trigger["conflictingFilesComplete"]) == expected
            assert (trigger["mergeBaseSha"], trigger["baseSha"]) == (
                fork_point,
                repo.branches[pull.base_ref],
            )
        else:
            assert trigger is None, name
            assert expected == CLEAN or expected in shown["lastError"]
    assert "No common ancestor" in (await hookstate.pull(repo, unrelated.number))["lastError"]
    assert unrelated.number not in triggers
    for file in (tmp_path / "data").glob("*.db*"):
        assert SECRET.encode() not in file.read_bytes()


@pytest.fixture
async def standing(start, github, repo):
    """Three live triggers. The first head has two commits, each of which edits its own file."""
    github.unknown_reads = 0
    with github.quietly():
        repo.push(files={name: text() for name in "abc"})
        pulls = [repo.open_pull(files={name: text("head")}) for name in "abc"]
        first_commit = pulls[0].head_sha
        pulls[0].push(files={"a": text("later")})
        repo.push(files={name: text("tip") for name in "abc"})
    hookstate = await start()
    await hookstate.put("/v1/factories/default", {"resolveConflicts": True})
    assert len(await hookstate.triggers()) == 3
    github.requests.clear()
    return hookstate, pulls, first_commit


async def test_what_is_known_is_not_fetched_again(standing, github, repo):
    hookstate, pulls, _ = standing
    await hookstate.reconcile("pulls")
    assert (await hookstate.verify((await hookstate.triggers())[0])).status == 200
    assert count(github, is_merging) == 0

    tip = repo.push(files={"elsewhere": "new"})
    await after_next_read(hookstate, github, pulls[0])

    assert {each["baseSha"] for each in await hookstate.triggers()} == {tip}
    # One comparison of the two tips, and one query for the new root tree.
    assert (count(github, is_compare), count(github, is_merging)) == (1, 2)


async def test_a_merge_base_moves_when_the_base_takes_in_part_of_a_head(standing, github, repo):
    hookstate, pulls, first_commit = standing
    tip, taken = repo.commit("main"), repo.commit(first_commit)
    # From the old merge base, this tree would still conflict with the head's second commit.
    repo.push(sha=repo.objects.add(git.Commit(tip.tree.edited({"a": text("head")}), tip, taken)))
    pulls[0].keep_saying("CONFLICTING")
    await github.deliver()

    await until(hookstate, pulls[0], disputed=True, conflictTriggerId=None)
    assert len(await hookstate.triggers()) == 2
    assert count(github, is_compare) == 2


async def test_a_merge_base_is_not_carried_over_a_forced_push(standing, github, repo):
    hookstate, pulls, _ = standing
    tip = repo.commit("main")
    [fork_point] = tip.parents
    [root] = fork_point.parents
    repo.push(sha=repo.objects.add(git.Commit(tip.tree, root)))

    await after_next_read(hookstate, github, pulls[0])

    assert {each["mergeBaseSha"] for each in await hookstate.triggers()} == {root.oid}


async def test_bad_answers_about_objects_prove_nothing_and_pass(conflict, github, repo):
    hookstate, _, _ = conflict
    base, head, tip = clashing("latin", encoding="latin-1")
    repo.push("other", files=base)
    pull = repo.open_pull(base="other", files=head)
    repo.push("other", files=tip)
    github.fail(faults.HTML_502, when=lambda request: "o2" in request.variables, times=math.inf)
    garbled = github.fail(
        lambda request, now: Answer(b"other"),
        when=lambda request: "/git/blobs/" in request.route,
        times=math.inf,
    )

    await github.deliver()

    async def error():
        return (await hookstate.pull(repo, pull.number))["lastError"]

    assert "does not match its id" in await eventually(error)
    assert await hookstate.triggers(pullRequest=pull.number) == []
    garbled.clear()
    await until(hookstate, pull, mergeability="conflicting", lastError=None)


def objects_asked_for(github):
    variables = (request.variables for request in github.requests if is_merging(request))
    return {oid for each in variables for name, oid in each.items() if name != "repository"}


async def test_what_one_repository_gave_never_answers_for_another(conflict, github, repo):
    hookstate, pull, _ = conflict
    twin = github.install("labs").add_repository("twin")
    twin.push(sha=twin.objects.add(repo.commit("main")))
    twin.push("fix", sha=twin.objects.add(repo.commit(pull.head_sha)))
    await github.deliver()
    await hookstate.idle()  # or the new installation's sweep might make the merge as well
    fetched = objects_asked_for(github)
    github.requests.clear()

    await opened(hookstate, github, twin, head_ref="fix")

    assert objects_asked_for(github) == fetched != set()
    assert count(github, is_compare) == 1


async def test_a_second_opinion_sets_our_merge_beside_githubs(conflict, repo):
    hookstate, _, _ = conflict
    repo.open_pull()
    repo.open_pull().keep_saying("CONFLICTING")
    repo.open_pull().keep_saying("UNKNOWN")
    client = hookstate.service.github.installation(repo.installation.id, None, Priority.VERIFY)

    opinions = await compare_with_github(client, repo.id, repo.node_id, repo.full_name)

    assert {each.number: (each.github, each.ours) for each in opinions} == {
        1: ("conflicting", "conflicting"),
        2: ("mergeable", "mergeable"),
        3: ("conflicting", "mergeable"),
    }
