"""Our merge against `git merge-tree`, on generated histories."""

import itertools
import os
import random
import subprocess

import pygit2
import pytest

from reconcile.conflicts.line_digests import line_digests
from reconcile.conflicts.text_merge import text_conflicts
from reconcile.conflicts.tree_merge import FOLDER, Entry, walk

SEED = int(os.environ.get("HOOKSTATE_TEST_SEED", "1"))
FILE, EXECUTABLE, LINK, SUBMODULE = 0o100644, 0o100755, 0o120000, 0o160000
NAMES = (b"a", b"b", b"caf\xe9", b"two words")
STYLES = ("plain", "plain", "plain", "crlf", "latin-1", "binary")
AUTHOR = pygit2.Signature("Test", "test@example.com", 0, 0)


class History:
    """A real repository. A version of its files is {path: (mode, content)}."""

    def __init__(self, folder):
        self.folder = folder
        self.git = pygit2.init_repository(folder, bare=True)
        self.trees, self.blobs, self.fetched = {}, {}, {}

    def tree(self, files):
        children, entries = {}, {}
        for path, (mode, content) in files.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                children.setdefault(name, {})[rest] = mode, content
            else:
                entries[name] = Entry(mode, str(self.git.create_blob(content)))
                self.blobs[entries[name].oid] = content
        entries |= {name: Entry(FOLDER, self.tree(below)) for name, below in children.items()}
        in_order = sorted(entries, key=lambda name: name + b"/" * (name in children))
        raw = b"".join(
            b"%o %s\0%s" % (entries[name].mode, name, bytes.fromhex(entries[name].oid))
            for name in in_order
        )
        oid = str(self.git.write(pygit2.enums.ObjectType.TREE, raw))
        self.trees[oid] = entries
        return oid

    def our_conflicts(self, *roots):
        self.fetched = {}
        while (found := walk(*roots, self.fetched)).missing_trees:
            self.fetched |= {oid: self.trees[oid] for oid in found.missing_trees}
        return set(found.conflicts) | {
            path
            for path, *blobs in found.text_merges
            if text_conflicts(*(line_digests(self.blobs[oid] if oid else b"") for oid in blobs))
        }

    def gits_conflicts(self, base, ours, theirs):
        """With no `base`, the two histories are unrelated."""
        parents = [self._commit(base, [])] if base else []
        tips = (str(self._commit(tree, parents)) for tree in (ours, theirs))
        options = "--write-tree --allow-unrelated-histories --name-only --no-messages -z"
        merged = subprocess.run(
            ["git", "-C", self.folder, "merge-tree", *options.split(), *tips],
            capture_output=True,
            env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"},
        )
        assert merged.returncode in (0, 1), merged.stderr
        # Where two kinds meet, git moves one aside to PATH~COMMIT.
        paths = {path.partition(b"~")[0] for path in merged.stdout.split(b"\0")[1:-1]}
        assert bool(paths) == bool(merged.returncode)
        return paths

    def compare(self, base, ours, theirs):
        roots = [self.tree(files or {}) for files in (base, ours, theirs)]
        found = self.our_conflicts(*roots)
        assert found == self.gits_conflicts(None if base is None else roots[0], *roots[1:])
        return found

    def _commit(self, tree, parents):
        message = f"commit {len(self.trees)} {tree}"
        return self.git.create_commit(None, AUTHOR, AUTHOR, message, tree, parents)


class Author:
    """Writes no line twice, so that git sees no renames and every diff has one best form."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def line(self, style="plain"):
        words = self.random.randbytes(20).hex().encode()
        marks = {"crlf": b"\r", "latin-1": b"\xe9\xff", "binary": b"\0"}
        return words + marks.get(style, b"") + b"\n"

    def text(self, lines=8, style="plain"):
        return b"".join(self.line(style) for _ in range(lines))

    def path(self):
        return b"/".join(self.random.choices(NAMES, k=self.random.choice((1, 1, 2, 2, 3))))

    def add(self, files, path):
        """In place of whatever file or folder is in the way."""
        for other in list(files):
            if (other + b"/").startswith(path + b"/") or path.startswith(other + b"/"):
                del files[other]
        mode = self.random.choice((FILE,) * 6 + (EXECUTABLE, LINK, SUBMODULE))
        lines = 1 if mode in (LINK, SUBMODULE) else 8
        style = self.random.choice(STYLES) if lines > 1 else "plain"
        files[path] = mode, self.text(lines, style)

    def edit(self, text):
        lines = text.splitlines(keepends=True)
        at = self.random.randrange(len(lines))
        removed, added = self.random.choice(((1, 1), (0, 1), (len(lines) > 1, 0)))
        style = "crlf" if b"\r" in text else "plain"
        lines[at : at + removed] = [self.line(style)] * added
        return b"".join(lines)

    def changed(self, files, changes):
        files = dict(files)
        for _ in range(changes):
            change = self.random.choice(("edit",) * 5 + ("add", "add", "delete", "replace", "mode"))
            if change == "add" or not files:
                self.add(files, self.path())
                continue
            path = self.random.choice(sorted(files))
            mode, text = files[path]
            if change == "delete":
                del files[path]
            elif change == "replace":
                self.add(files, self.random.choice((path.partition(b"/")[0], path, path + b"/a")))
            elif change == "mode" and mode in (FILE, EXECUTABLE):
                files[path] = FILE + EXECUTABLE - mode, text
            else:
                files[path] = mode, self.edit(text)
        return files

    def versions(self):
        base = {}
        for _ in range(self.random.randint(1, 5)):
            self.add(base, self.path())
        shared = self.changed(base, self.random.choice((0, 0, 1)))
        ours, theirs = (self.changed(shared, self.random.randint(1, 3)) for _ in range(2))
        return base, ours, theirs


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


@pytest.mark.parametrize("count", [200, pytest.param(20_000, marks=pytest.mark.soak)])
def test_generated_histories_conflict_in_the_files_that_git_names(history, count):
    author = Author(SEED)
    conflicting = sum(bool(history.compare(*author.versions())) for _ in range(count))
    assert 0.2 < conflicting / count < 0.8


def test_every_pairing_of_kinds_at_one_path(history):
    author = Author(SEED)
    text, other = author.text(), {b"other": (FILE, author.text())}
    kept, dropped = {b"x/kept": (FILE, author.text())}, {b"x/dropped": (FILE, author.text())}

    def kinds():
        modes = (FILE, EXECUTABLE, LINK, SUBMODULE)
        new_folder = {b"x/" + author.line()[:8]: (FILE, author.text())}
        return [{}, *({b"x": (mode, author.text(1))} for mode in modes), new_folder]

    for base, unusual in [
        ({}, []),
        ({b"x": (FILE, text)}, [{b"x": (EXECUTABLE, text)}]),
        ({b"x": (LINK, author.text(1))}, []),
        (kept | dropped, [kept]),
    ]:
        for ours, theirs in itertools.product(kinds() + unusual, kinds()):
            history.compare(base | other, ours | other, theirs | other)


@pytest.mark.parametrize("distance", [0, 1, 2, 19_000])
def test_edits_near_and_far_in_a_file_over_512_000_bytes(history, distance):
    author = Author(SEED)
    lines = author.text(20_000).splitlines(keepends=True)

    def edited(at):
        return {b"big": (FILE, b"".join([*lines[:at], author.line(), *lines[at + 1 :]]))}

    found = history.compare({b"big": (FILE, b"".join(lines))}, edited(5), edited(5 + distance))
    assert bool(found) == (distance < 2)


def test_one_conflict_behind_more_than_300_changed_files(history):
    author = Author(SEED)
    base = {b"%03d" % number: (FILE, author.text()) for number in range(320)}
    ours = {path: (FILE, author.line() + text) for path, (_, text) in base.items()}
    theirs = {path: (FILE, text + author.line()) for path, (_, text) in base.items()}
    theirs[b"319"] = FILE, author.line() + base[b"319"][1]
    assert history.compare(base, ours, theirs) == {b"319"}


def test_unrelated_histories_merge_from_an_empty_tree(history):
    author = Author(SEED)
    found = [history.compare(None, *author.versions()[1:]) for _ in range(20)]
    assert any(found)


def test_a_rename_against_an_edit_conflicts_as_it_does_on_github(history):
    author = Author(SEED)
    text = author.text()
    versions = {b"old": (FILE, text)}, {b"new": (FILE, text)}, {b"old": (FILE, author.edit(text))}
    assert history.our_conflicts(*map(history.tree, versions)) == {b"old"}


def test_only_folders_that_both_sides_changed_are_read(history):
    author = Author(SEED)
    base = {
        b"%d/%d/file" % pair: (FILE, author.text()) for pair in itertools.permutations(range(9), 2)
    }
    ours = base | {path: (FILE, author.text()) for path in (b"1/2/file", b"3/4/file")}
    theirs = base | {path: (FILE, author.text()) for path in (b"1/2/file", b"5/6/file")}
    assert history.compare(base, ours, theirs) == {b"1/2/file"}
    assert len(history.fetched) == 9


def test_folders_may_nest_deeper_than_the_call_stack():
    trees = {}
    for side in "bot":
        trees[f"{side}0"] = {b"link": Entry(LINK, side)}
        trees |= {f"{side}{n + 1}": {b"d": Entry(FOLDER, f"{side}{n}")} for n in range(3000)}
    assert walk("b3000", "o3000", "t3000", trees).conflicts == [b"d/" * 3000 + b"link"]
