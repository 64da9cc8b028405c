"""Merge bases. Only REST gives them, one to a request, so known ones are carried over a push.

A merge base follows from the commits that a head and its base share. When the base moves
forward, they share more only if one of the head's own commits is among those that arrived. One
comparison of the two tips therefore settles it for every pull request on that base.
"""

from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from reconcile.concurrency import map_concurrently
from reconcile.conflicts.cache import Cache
from reconcile.conflicts.git_objects import GitObjects
from reconcile.github.failures import GitHubError
from store.scalars import Text

ROUTE = "/repos/{owner}/{repo}/compare/{basehead}"
COMPARISONS_AT_ONCE = 5


class Pair(NamedTuple):
    """Two commits to merge."""

    head: str
    base: str


class _Commit(Struct):
    sha: Text


class _Answer(Struct):
    merge_base_commit: _Commit
    total_commits: int
    commits: list[_Commit]


class _Comparison(Struct, frozen=True):
    base: str
    merge_base: str
    # The commits that the head has and the base lacks. None if GitHub cut the list short.
    ahead: frozenset[str] | None


# The latest for each head.
_COMPARISONS: Cache[_Comparison] = Cache(_Comparison, megabytes=3)


async def merge_bases(
    objects: GitObjects, pairs: Collection[Pair]
) -> dict[Pair, str | GitHubError]:
    known = {pair: objects.recall(_COMPARISONS, pair.head) for pair in pairs}
    outdated = {pair: old for pair, old in known.items() if old and old.base != pair.base}
    moves = Counter(Pair(pair.base, old.base) for pair, old in outdated.items())
    arrivals = await _compare_all(objects, [move for move, count in moves.items() if count > 1])
    for pair, old in outdated.items():
        arrived = arrivals.get(Pair(pair.base, old.base))
        if isinstance(arrived, _Comparison) and _still_holds(old, arrived):
            objects.remember(_COMPARISONS, pair.head, replace(old, base=pair.base))
    return {
        pair: found.merge_base if isinstance(found, _Comparison) else found
        for pair, found in (await _compare_all(objects, pairs)).items()
    }


def _still_holds(old: _Comparison, arrived: _Comparison) -> bool:
    if old.ahead is None or arrived.ahead is None:
        return False
    is_fast_forward = arrived.merge_base == old.base
    return is_fast_forward and old.ahead.isdisjoint(arrived.ahead)


async def _compare_all(
    objects: GitObjects, pairs: Collection[Pair]
) -> dict[Pair, _Comparison | GitHubError]:
    found = await map_concurrently(partial(_compare, objects), pairs, COMPARISONS_AT_ONCE)
    return dict(zip(pairs, found, strict=True))


async def _compare(objects: GitObjects, pair: Pair) -> _Comparison | GitHubError:
    known = objects.recall(_COMPARISONS, pair.head)
    if known and known.base == pair.base:
        return known
    try:
        answer = await objects.get(ROUTE, _Answer, basehead=f"{pair.base}...{pair.head}")
    except GitHubError as failure:
        return failure
    ahead = frozenset(commit.sha for commit in answer.commits)
    is_whole = len(ahead) == answer.total_commits
    comparison = _Comparison(pair.base, answer.merge_base_commit.sha, ahead if is_whole else None)
    return objects.remember(_COMPARISONS, pair.head, comparison)
