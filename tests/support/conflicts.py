"""Helpers for tests that watch a pull request being checked."""

from tests.support.harness import eventually


def is_check(request):
    return "query Check" in request.query


def is_verify(request):
    return "query Verify" in request.query


def is_compare(request):
    return request.route.endswith("/compare/{basehead}")


def is_merging(request):
    return is_compare(request) or "/git/blobs/" in request.route or "query Objects" in request.query


def count(github, kind):
    return sum(map(kind, github.requests))


async def until(hookstate, pull, **expected):
    """The pull request, once it shows these fields."""
    shown = {}

    async def is_as_expected():
        shown.update(await hookstate.pull(pull.repository, pull.number))
        return expected.items() <= shown.items()

    try:
        await eventually(is_as_expected)
    except AssertionError:
        raise AssertionError(f"{shown} never came to show {expected}") from None
    return shown


async def after_next_read(hookstate, github, pull):
    """Deliver what is waiting, and give the pull request once one more read of it is stored."""
    before = (await hookstate.pull(pull.repository, pull.number))["checkedAt"]
    await github.deliver()

    async def reread():
        shown = await hookstate.pull(pull.repository, pull.number)
        return shown if shown["checkedAt"] != before else None

    return await eventually(reread)


async def opened(hookstate, github, repo, **fields):
    pull = repo.open_pull(**fields)
    await github.deliver()
    await until(hookstate, pull, mergeability="conflicting" if pull.conflicting else "mergeable")
    return pull


async def trigger_states(hookstate, pull):
    """How each of its triggers has ended, or "live"."""
    found = await hookstate.triggers(state="all", pullRequest=pull.number)
    return [each["endReason"] or each["state"] for each in found]
