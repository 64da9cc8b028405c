"""Merging heads with their bases through GitHub's API, with no clone.

The merges of one repository go through each stage together, so that they share its queries:
merge bases, then trees level by level, then the text of the files that both sides changed.
"""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

from reconcile.conflicts.cache import Cache
from reconcile.conflicts.git_objects import CannotMerge, GitObjects, PackedTrees
from reconcile.conflicts.line_digests import MOST_LINES, TOO_LONG, LineDigests, line_digests
from reconcile.conflicts.merge_bases import Pair, merge_bases
from reconcile.conflicts.tree_merge import TextMerge, Walk, walk
from reconcile.github.failures import GitHubError
from store.tables.pulls import Merge

MOST_FILES_LISTED = 20
# A merge reads text in portions of this size, and no further one once a conflict is found.
TEXT_BUDGET_BYTES = 2_000_000
# A file counts for at least this much, since many small ones cost queries too.
LEAST_FILE_BYTES = 20_000
# Past these, a merge in which nothing else conflicts cannot be made.
LARGEST_FILE_BYTES = 5_000_000
MOST_TEXT_BYTES = 64_000_000
MOST_FOLDERS, DEEPEST_FOLDER = 3000, 64
MERGES_AT_ONCE = 50

# Whether three blobs conflict.
_VERDICTS: Cache[bool] = Cache(bool, megabytes=2)


@dataclass
class _Attempt:
    pair: Pair
    merge_base: str
    walk: Walk = field(default_factory=Walk)
    # The text merges still to make, smallest first.
    portions: list[list[TextMerge]] = field(default_factory=list)
    # Why some part of the merge was not made.
    gap: GitHubError | None = None

    def outcome(self) -> Merge | GitHubError:
        """One conflict proves it, but only a whole merge is clean."""
        if self.gap and not self.walk.conflicts:
            return self.gap
        files = sorted(map(_as_text, self.walk.conflicts))
        is_complete = not (self.gap or self.portions) and len(files) <= MOST_FILES_LISTED
        return Merge(*self.pair, self.merge_base, files[:MOST_FILES_LISTED], is_complete)


async def merge_all(
    objects: GitObjects, pairs: Collection[Pair]
) -> dict[Pair, Merge | GitHubError]:
    """Each pair's merge, or why it cannot be made."""
    outcomes: dict[Pair, Merge | GitHubError] = {}
    attempts = []
    for pair, merge_base in (await merge_bases(objects, pairs)).items():
        if isinstance(merge_base, GitHubError):
            outcomes[pair] = merge_base
        else:
            attempts.append(_Attempt(pair, merge_base))
    for start in range(0, len(attempts), MERGES_AT_ONCE):
        group = attempts[start : start + MERGES_AT_ONCE]
        try:
            await _walk_trees(objects, group)
            await _merge_texts(objects, group)
        except GitHubError as failure:
            for attempt in group:
                attempt.gap = attempt.gap or failure
        outcomes |= {attempt.pair: attempt.outcome() for attempt in group}
    return outcomes


async def _walk_trees(objects: GitObjects, attempts: list[_Attempt]) -> None:
    trees = PackedTrees()

    def walk_each(unfinished: list[_Attempt]) -> None:
        for each in unfinished:
            each.walk = walk(each.merge_base, each.pair.base, each.pair.head, trees)

    for depth in range(DEEPEST_FOLDER + 1):
        await asyncio.to_thread(walk_each, attempts)
        for each in attempts:
            wanted = each.walk.missing_trees
            if wanted and (depth == DEEPEST_FOLDER or len(wanted) > MOST_FOLDERS):
                each.gap = CannotMerge("both sides changed too many folders")
        attempts = [each for each in attempts if each.walk.missing_trees and not each.gap]
        missing = (oid for each in attempts for oid in each.walk.missing_trees)
        trees.packed |= await objects.trees(missing)
        for each in attempts:
            if absent := each.walk.missing_trees - trees.packed.keys():
                each.gap = objects.missing(min(absent))
        if not (attempts := [each for each in attempts if not each.gap]):
            return


async def _merge_texts(objects: GitObjects, attempts: list[_Attempt]) -> None:
    most_files = MOST_TEXT_BYTES // LEAST_FILE_BYTES
    files = (file for each in attempts for file in each.walk.text_merges[: most_files + 1])
    sizes = await objects.sizes(oid for file in files for oid in _blobs_of(file))
    for each in attempts:
        _plan(objects, each, each.walk.text_merges[: most_files + 1], sizes)
    while due := [each for each in attempts if _wants_more(each, sizes)]:
        portions = [each.portions.pop(0) for each in due]
        verdicts = await _verdicts(objects, [file for part in portions for file in part], sizes)
        for each, portion in zip(due, portions, strict=True):
            for file in portion:
                if isinstance(verdict := verdicts[file], GitHubError):
                    each.gap = verdict
                elif verdict:
                    each.walk.conflicts.append(file.path)
        attempts = [each for each in attempts if not each.walk.conflicts]


def _plan(
    objects: GitObjects, attempt: _Attempt, files: list[TextMerge], sizes: Mapping[str, int]
) -> None:
    readable = []
    for file in files:
        oids = _blobs_of(file)
        if absent := [oid for oid in oids if oid not in sizes]:
            attempt.gap = objects.missing(absent[0])
        elif any(sizes[oid] > LARGEST_FILE_BYTES for oid in oids):
            attempt.gap = CannotMerge(
                f"both sides changed a file over {LARGEST_FILE_BYTES:,} bytes"
            )
        else:
            readable.append(file)
    kept, total = [], 0
    for file in sorted(readable, key=lambda file: _cost(file, sizes)):
        total += _cost(file, sizes)
        if total > MOST_TEXT_BYTES:
            attempt.gap = CannotMerge("both sides changed too much text")
            break
        kept.append(file)
    attempt.portions = list(_in_portions(kept, sizes))


def _wants_more(attempt: _Attempt, sizes: Mapping[str, int]) -> bool:
    if not attempt.portions:
        return False
    return not attempt.walk.conflicts or _cost(attempt.portions[0][0], sizes) <= TEXT_BUDGET_BYTES


async def _verdicts(
    objects: GitObjects, files: list[TextMerge], sizes: Mapping[str, int]
) -> dict[TextMerge, bool | GitHubError]:
    verdicts: dict[TextMerge, bool | GitHubError] = {}
    for file in files:
        if (known := objects.recall(_VERDICTS, _blobs_of(file))) is not None:
            verdicts[file] = known
    unknown = [file for file in dict.fromkeys(files) if file not in verdicts]
    for portion in _in_portions(unknown, sizes):
        is_large = _cost(portion[0], sizes) > TEXT_BUDGET_BYTES
        async with objects.large_files_lock if is_large else nullcontext():
            verdicts |= await _merge_portion(objects, portion, sizes)
    return verdicts


async def _merge_portion(
    objects: GitObjects, files: list[TextMerge], sizes: Mapping[str, int]
) -> dict[TextMerge, bool | GitHubError]:
    verdicts: dict[TextMerge, bool | GitHubError] = {}
    blobs = await objects.blobs({oid: sizes[oid] for file in files for oid in _blobs_of(file)})
    for file in files:
        if absent := [oid for oid in _blobs_of(file) if oid not in blobs]:
            verdicts[file] = objects.missing(absent[0])
        elif any(blobs[oid] == TOO_LONG for oid in _blobs_of(file)):
            verdicts[file] = CannotMerge(f"both sides changed a file over {MOST_LINES:,} lines")
        else:
            verdicts[file] = conflicts = await asyncio.to_thread(_text_conflicts, file, blobs)
            objects.remember(_VERDICTS, _blobs_of(file), conflicts)
    return verdicts


def _text_conflicts(file: TextMerge, blobs: Mapping[str, LineDigests]) -> bool:
    # libgit2 takes 15 MB and 80 ms to load, which only a process that merges should pay.
    from reconcile.conflicts.text_merge import text_conflicts

    base = blobs[file.base] if file.base else line_digests(b"")
    return text_conflicts(base, blobs[file.ours], blobs[file.theirs])


def _in_portions(files: Iterable[TextMerge], sizes: Mapping[str, int]) -> Iterator[list[TextMerge]]:
    """Each within the budget, or a single file."""
    portion: list[TextMerge] = []
    spent = 0
    for file in files:
        if portion and spent + _cost(file, sizes) > TEXT_BUDGET_BYTES:
            yield portion
            portion, spent = [], 0
        portion.append(file)
        spent += _cost(file, sizes)
    if portion:
        yield portion


def _blobs_of(file: TextMerge) -> tuple[str, ...]:
    return (file.base, file.ours, file.theirs) if file.base else (file.ours, file.theirs)


def _cost(file: TextMerge, sizes: Mapping[str, int]) -> int:
    return max(LEAST_FILE_BYTES, sum(sizes[oid] for oid in _blobs_of(file)))


def _as_text(path: bytes) -> str:
    """git's names are bytes. One that is not UTF-8 is shown with escapes such as `\\xff`."""
    return path.decode(errors="backslashreplace")
