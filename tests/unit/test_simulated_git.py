"""The simulated GitHub's own merge is the truth in other tests, so git has to agree with it."""

import random
import shutil
import subprocess

import pytest

from fixtures.github import GitHub, git

LINES = [f"line {n}\n" for n in range(12)]
START = {"text": "".join(LINES), "data": b"\0start", "folder/inner": "inner\n"}


def with_line(number, text="changed\n"):
    return {"text": "".join([*LINES[:number], text, *LINES[number + 1 :]])}


MERGES = {
    "edits far apart": (with_line(1), with_line(9), []),
    "edits that touch": (with_line(1), with_line(2), ["text"]),
    "one line two ways": (with_line(1), with_line(1, "other\n"), ["text"]),
    "the same edit": (with_line(1), with_line(1), []),
    "edit and delete": (with_line(1), {"text": None}, ["text"]),
    "both add": ({"new": "ours\n"}, {"new": "theirs\n"}, ["new"]),
    "both add, modes differ": ({"new": "same\n"}, {"new": git.executable("same\n")}, ["new"]),
    "mode and edit": ({"text": git.executable(START["text"])}, with_line(1), []),
    "binary": ({"data": b"\0ours"}, {"data": b"\0theirs"}, ["data"]),
    "file and folder": ({"new": "ours\n"}, {"new/inner": "theirs\n"}, ["new"]),
    "folder and file": ({"new/inner": "ours\n"}, {"new": "theirs\n"}, ["new"]),
    "a file replaces a folder": ({"folder": "file\n"}, with_line(1), []),
    "links": ({"new": git.link("a")}, {"new": git.link("b")}, ["new"]),
    "submodules": ({"new": git.submodule("1" * 40)}, {"new": git.submodule("2" * 40)}, ["new"]),
    "a name that is not UTF-8": ({b"caf\xe9": "a\n"}, {b"caf\xe9": "b\n"}, ["caf\ufffd"]),
}


@pytest.fixture
def repo():
    github = GitHub()
    with github.quietly():
        yield github.install("acme").add_repository("web")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_gives_the_same_ids_and_the_same_verdicts(repo, tmp_path):
    def run(*arguments, stdin=b""):
        return subprocess.run(["git", *arguments], cwd=tmp_path, input=stdin, capture_output=True)

    repo.branches["main"] = repo.objects.add(git.Commit(git.EMPTY.edited(START)))
    start, ends = repo.commit("main"), {}
    commits = [start]
    for name, (ours, theirs, conflicts) in MERGES.items():
        commits += [start.child(ours), start.child(theirs)]
        ends[name] = [repo.objects.add(commit) for commit in commits[-2:]]
        assert repo.conflicts(*ends[name]) == conflicts, name
    script = b"".join(fast_import(commit) for commit in commits)
    run("init", "--bare")
    assert run("fast-import", stdin=script).returncode == 0

    assert set(run("rev-list", "--all").stdout.decode().split()) == {c.oid for c in commits}
    for name, (_, _, conflicts) in MERGES.items():
        assert run("merge-tree", "--write-tree", *ends[name]).returncode == bool(conflicts), name


def fast_import(commit):
    """The commit in the language of `git fast-import`, which works out every id for itself."""

    def data(content):
        return b"data %d\n%s\n" % (len(content), content)

    header, _, message = commit.encoded().partition(b"\n\n")
    parts = [b"commit refs/heads/%d\nmark :%d\n" % (commit.serial, commit.serial + 1)]
    parts += [header[header.index(b"author") :], b"\n", data(message)]
    parts += [b"from :%d\ndeleteall\n" % (parent.serial + 1) for parent in commit.parents]
    for path, entry in commit.tree.walk():
        if entry.kind == "blob":
            parts += [b"M %o inline %s\n" % (entry.mode, path), data(entry.target.data)]
        elif entry.kind == "commit":
            parts += [b"M %o %s %s\n" % (entry.mode, entry.oid.encode(), path)]
    return b"".join(parts)


def test_a_rename_conflicts_with_an_edit_as_on_github(repo):
    repo.push(files=START)
    pull = repo.open_pull(files={"text": None, "renamed": START["text"]})
    repo.push(files=with_line(1))
    assert pull.conflicting_files == ["text"]
    repo.revert()
    assert not pull.conflicting


def test_asking_for_a_conflict_or_its_end_changes_that_pull_request_alone(repo):
    chance = random.Random(1)
    wanted = {repo.open_pull(conflicting=n % 2 == 0): n % 2 == 0 for n in range(4)}
    for _ in range(400):
        pull, conflicting = chance.choice(list(wanted)), chance.random() < 0.5
        match chance.randrange(6):
            case 0:
                pull.push(conflicting)
            case 1:
                repo.push(pull.base_ref, **{"conflicts" if conflicting else "resolves": [pull]})
            case 2 if pull.number <= 2:
                pull.retarget("next" if pull.base_ref == "main" else "main", conflicting)
            case 3 if pull.number > 2:
                pull.merge_base_in()
                conflicting = False
            case _:
                chance.choice([pull.push, repo.push])()
                continue
        wanted[pull] = conflicting
        assert {each: each.conflicting for each in wanted} == wanted
