"""Merging heads with their bases through GitHub's API, with no clone.

The merges of one repository go through each stage together, so that they share its queries:
merge bases, then trees level by level, then the text of the files that both sides changed.
"""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import batched, chain
from typing import NamedTuple

from reconcile.conflicts.cache import Cache
from reconcile.conflicts.git_objects import CannotMerge, GitObjects, PackedTrees
from reconcile.conflicts.line_digests import MOST_LINES, TOO_LONG, LineDigests, line_digests
from reconcile.conflicts.merge_bases import Pair, merge_bases
from reconcile.conflicts.tree_merge import TextMerge, Walk, walk
from reconcile.github.failures import GitHubError
from store.tables.pulls import Merge

# libgit2 takes 15 MB and 80 ms to load, which only a process that merges should pay.
lazy from reconcile.conflicts.text_merge import text_conflicts

MOST_FILES_LISTED = 20
# A merge reads text in portions of this size, and no further one once a conflict is found.
TEXT_BUDGET_BYTES = 2_000_000
# A file counts for at least this much, since many small ones cost queries too.
LEAST_FILE_BYTES = 20_000
# Past these, a merge in which nothing else conflicts cannot be made.
LARGEST_FILE_BYTES = 5_000_000
MOST_TEXT_BYTES = 64_000_000
MOST_FILES = MOST_TEXT_BYTES // LEAST_FILE_BYTES
MOST_FOLDERS, DEEPEST_FOLDER = 3000, 64
MERGES_AT_ONCE = 50

# Whether three blobs conflict.
_VERDICTS: Cache[bool] = Cache(bool, megabytes=2)


class _File(NamedTuple):
    """One whose text has to be merged."""

    cost: int
    path: bytes
    # Each side's blob id and size, after the merge base's if it has the file.
    blobs: tuple[tuple[str, int], ...]


@dataclass
class _Attempt:
    pair: Pair
    merge_base: str
    walk: Walk = field(default_factory=Walk)
    # The text merges still to make, smallest first.
    portions: list[list[_File]] = field(default_factory=list)
    # Why some part of the merge was not made.
    gap: GitHubError | None = None

    def wants_more_text(self) -> bool:
        if not self.portions:
            return False
        return not (self.walk.conflicts and _is_large(self.portions[0]))

    def outcome(self) -> Merge | GitHubError:
        """One conflict proves it, but only a whole merge is clean."""
        if self.gap and not self.walk.conflicts:
            return self.gap
        # git's names are bytes. One that is not UTF-8 is shown with escapes such as `\xff`.
        files = sorted(path.decode(errors="backslashreplace") for path in self.walk.conflicts)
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
    for group in batched(attempts, MERGES_AT_ONCE, strict=False):
        try:
            await _walk_trees(objects, group)
            await _merge_texts(objects, group)
        except GitHubError as failure:
            for attempt in group:
                attempt.gap = attempt.gap or failure
        outcomes |= {attempt.pair: attempt.outcome() for attempt in group}
    return outcomes


async def _walk_trees(objects: GitObjects, attempts: Sequence[_Attempt]) -> None:
    trees = PackedTrees()

    def walk_each(unfinished: Sequence[_Attempt]) -> None:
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
        trees.update(await objects.trees(missing))
        for each in attempts:
            if absent := each.walk.missing_trees - trees.data.keys():
                each.gap = objects.missing(min(absent))
        if not (attempts := [each for each in attempts if not each.gap]):
            return


async def _merge_texts(objects: GitObjects, attempts: Sequence[_Attempt]) -> None:
    for each in attempts:
        del each.walk.text_merges[MOST_FILES + 1 :]
    files = chain(*(each.walk.text_merges for each in attempts))
    sizes = await objects.sizes(oid for file in files for oid in _oids(file))
    for each in attempts:
        each.portions = list(_in_portions(_within_limits(objects, each, sizes)))
    while due := [each for each in attempts if each.wants_more_text()]:
        portions = [each.portions.pop(0) for each in due]
        verdicts = await _verdicts(objects, chain(*portions))
        for each, portion in zip(due, portions, strict=True):
            for file in portion:
                if isinstance(verdict := verdicts[file], GitHubError):
                    each.gap = verdict
                elif verdict:
                    each.walk.conflicts.append(file.path)
        attempts = [each for each in attempts if not each.walk.conflicts]


def _within_limits(
    objects: GitObjects, attempt: _Attempt, sizes: Mapping[str, int]
) -> Iterator[_File]:
    """Cheapest first. Any that is left out leaves a gap."""
    files = []
    for file in attempt.walk.text_merges:
        if absent := [oid for oid in _oids(file) if oid not in sizes]:
            attempt.gap = objects.missing(absent[0])
        elif any(sizes[oid] > LARGEST_FILE_BYTES for oid in _oids(file)):
            attempt.gap = _too_large(f"{LARGEST_FILE_BYTES:,} bytes")
        else:
            blobs = tuple((oid, sizes[oid]) for oid in _oids(file))
            cost = max(LEAST_FILE_BYTES, sum(size for _, size in blobs))
            files.append(_File(cost, file.path, blobs))
    total = 0
    for each in sorted(files):
        if (total := total + each.cost) > MOST_TEXT_BYTES:
            attempt.gap = CannotMerge("both sides changed too much text")
            return
        yield each


async def _verdicts(objects: GitObjects, files: Iterable[_File]) -> dict[_File, bool | GitHubError]:
    known = {file: objects.recall(_VERDICTS, file.blobs) for file in files}
    verdicts: dict[_File, bool | GitHubError] = {f: v for f, v in known.items() if v is not None}
    for portion in _in_portions([file for file in known if file not in verdicts]):
        async with objects.large_files_lock if _is_large(portion) else nullcontext():
            blobs = await objects.blobs(dict(chain(*(file.blobs for file in portion))))
            for file in portion:
                verdicts[file] = await _verdict(objects, file, blobs)
            del blobs  # or they would stay in memory beside the next portion
    return verdicts


async def _verdict(
    objects: GitObjects, file: _File, blobs: Mapping[str, LineDigests]
) -> bool | GitHubError:
    if absent := [oid for oid, _ in file.blobs if oid not in blobs]:
        return objects.missing(absent[0])
    texts = [blobs[oid] for oid, _ in file.blobs]
    if TOO_LONG in texts:
        return _too_large(f"{MOST_LINES:,} lines")
    return objects.remember(_VERDICTS, file.blobs, await asyncio.to_thread(_conflict, texts))


def _conflict(texts: list[LineDigests]) -> bool:
    *base, ours, theirs = texts
    return text_conflicts(base[0] if base else line_digests(b""), ours, theirs)


def _in_portions(files: Iterable[_File]) -> Iterator[list[_File]]:
    """Each within the budget, or a single file."""
    portion: list[_File] = []
    for file in files:
        if portion and sum(each.cost for each in [*portion, file]) > TEXT_BUDGET_BYTES:
            yield portion
            portion = []
        portion.append(file)
    if portion:
        yield portion


def _is_large(portion: list[_File]) -> bool:
    return portion[0].cost > TEXT_BUDGET_BYTES


def _oids(file: TextMerge) -> list[str]:
    return [oid for oid in (file.base, file.ours, file.theirs) if oid]


def _too_large(limit: str) -> CannotMerge:
    return CannotMerge(f"both sides changed a file over {limit}")
