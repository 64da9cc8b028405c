"""A three-way merge of git trees, as GitHub makes it: no renames, no `.gitattributes`. Pure.

It goes down only where both sides differ from the merge base and from each other, so its cost
follows the size of the change, not of the repository.
"""

import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

FOLDER = stat.S_IFDIR


class Entry(NamedTuple):
    mode: int
    oid: str


type Tree = Mapping[bytes, Entry]


class TextMerge(NamedTuple):
    """A file that both sides changed, by its blob ids. It has no `base` if both added it."""

    path: bytes
    base: str | None
    ours: str
    theirs: str


@dataclass
class Walk:
    """What is known so far. Until no tree is missing, the other two lists may be short."""

    missing_trees: set[str] = field(default_factory=set)
    conflicts: list[bytes] = field(default_factory=list)
    text_merges: list[TextMerge] = field(default_factory=list)


class _Sides(NamedTuple):
    """What stands at one path."""

    base: Entry | None
    ours: Entry | None
    theirs: Entry | None

    @property
    def need_merging(self) -> bool:
        return len(set(self)) == 3

    @property
    def changed(self) -> Entry | None:
        """The result, where at most one change was made."""
        return self.theirs if self.ours == self.base else self.ours

    def only(self, *, folders: bool) -> _Sides:
        return _Sides(*(e if e and (e.mode == FOLDER) == folders else None for e in self))


def walk(base: str, ours: str, theirs: str, trees: Mapping[str, Tree]) -> Walk:
    """Merge three root trees. Fetch the `missing_trees` and call again, until there are none."""
    found = Walk()
    # A stack rather than recursion, since git allows folders deeper than Python's call stack.
    # With each folder goes the path of any file above it that wants the same place.
    folders: list[tuple[bytes, _Sides, bytes | None]] = [
        (b"", _Sides(*(Entry(FOLDER, oid) for oid in (base, ours, theirs))), None)
    ]
    conflicts: set[bytes] = set()
    while folders:
        prefix, folder, rival_file = folders.pop()
        if not folder.need_merging:
            if rival_file and folder.changed:
                conflicts.add(rival_file)
            continue
        if missing := {side.oid for side in folder if side and side.oid not in trees}:
            found.missing_trees |= missing
            continue
        listings = [trees[side.oid] if side else {} for side in folder]
        for name in set().union(*listings):
            path, sides = prefix + name, _Sides(*(listing.get(name) for listing in listings))
            if not (sides.need_merging or rival_file):
                continue
            # One name can be a file on one side and a folder on another. Each is merged by
            # itself, and they conflict only if something is left of both.
            file = sides.only(folders=False)
            is_file_left = file.need_merging or file.changed is not None
            if rival_file and is_file_left:
                conflicts.add(rival_file)
            if file.need_merging:
                outcome = _merge_file(path, file)
                if isinstance(outcome, TextMerge):
                    found.text_merges.append(outcome)
                elif outcome:
                    conflicts.add(path)
            rival = path if is_file_left else rival_file
            folders.append((path + b"/", sides.only(folders=True), rival))
    found.conflicts = sorted(conflicts)
    found.text_merges.sort()
    return found


def _merge_file(path: bytes, sides: _Sides) -> TextMerge | bool:
    """Whether it conflicts, or the text merge that will tell."""
    base, ours, theirs = sides
    if ours is None or theirs is None:
        return True
    if not (stat.S_ISREG(ours.mode) and stat.S_ISREG(theirs.mode)):
        # Links and submodules have no lines to merge, and never merge with another kind.
        return True
    if len({base and base.mode, ours.mode, theirs.mode}) == 3:
        return True
    if len({base and base.oid, ours.oid, theirs.oid}) < 3:
        return False
    was_file = base is not None and stat.S_ISREG(base.mode)
    return TextMerge(path, base.oid if base and was_file else None, ours.oid, theirs.oid)
