"""Why a pull request has a trigger now, or has none, in plain words. Pure."""

from typing import Literal

from hookstate.reports.wording import ago, duration
from reconcile.conflicts.buildable import why_not_buildable
from store.tables.pulls import Merge, Pull
from store.views import View, moment

Code = Literal[
    "conflicting",
    "mergeable",
    "disputed",
    "unproved",
    "not_open",
    "no_access",
    "not_read",
    "computing",
    "settling",
]


class Reason(View):
    code: Code
    message: str


def reason_for(pull: Pull, *, is_readable: bool, settle: float, now: float) -> Reason:
    head, base, belief = pull.head_sha[:7], pull.base_ref, pull.belief
    if pull.trigger_id:
        proof = _proof(pull.merge, base) if pull.merge else "its merge is yet to be made again"
        return Reason(
            "conflicting",
            f"There is a live trigger, {pull.trigger_id}, for head {head}: {proof}. "
            "It ends when the head moves or the conflict is gone.",
        )
    if pull.state != "open":
        return _none("not_open", f"the pull request is {pull.state}.")
    if not is_readable:
        return _none(
            "no_access", "the repository is archived, or no active installation covers it."
        )
    if belief is None:
        return _none("not_read", f"GitHub has not told of head {head} on {base} yet.")
    if pull.mergeability == "mergeable":
        return _none("mergeable", f"GitHub says that head {head} merges cleanly into {base}.")
    if pull.disputed and pull.merge:
        return _none(
            "disputed",
            f"GitHub says CONFLICTING, but hookstate merged head {head} cleanly with {base} at "
            f"{pull.merge.base_sha[:7]}. GitHub's answer is stale, or is about a lower layer of a "
            "stack.",
        )
    if pull.last_error or belief.answer == "conflicting":
        return _none("unproved", f"{pull.last_error or 'the present tips are yet to be merged'}.")
    if belief.answer == "unknown":
        return _none(
            "computing",
            f"GitHub answers UNKNOWN while it works out whether head {head} conflicts with {base}.",
        )
    return _none(
        "settling",
        "GitHub says MERGEABLE, but after a push it can repeat its previous answer. This one is "
        "believed after an UNKNOWN, or if it still stands in "
        f"{duration(min(settle, belief.since + settle - now))}.",
    )


def caveats(pull: Pull, default_branch: str | None, *, base_moved: bool, now: float) -> list[str]:
    """What is about to change the answer, or keeps a gateway from acting on it."""
    if pull.state != "open":
        return []
    notes = [f"Last read from GitHub: {ago(moment(pull.checked_at), now)}."]
    if pull.last_error:
        notes.append(f"The latest check did not succeed: {pull.last_error}")
    if pull.trigger_id and pull.belief and pull.belief.answer == "mergeable":
        notes.append("GitHub says MERGEABLE, which may be stale. Meanwhile `verify` gives no yes.")
    if base_moved:
        notes.append(f"{pull.base_ref} has moved since then, so a check is queued.")
    elif pull.check_due_at and pull.check_due_at > now:
        notes.append(f"The next check is in {duration(pull.check_due_at - now)}.")
    elif pull.check_due_at:
        notes.append("A check is due now.")
    if pull.trigger_id and (where := why_not_buildable(pull, default_branch)):
        notes.append(f"The head is {where}, so `verify` will refuse a build.")
    return notes


def _proof(merge: Merge, base: str) -> str:
    files = ", ".join(merge.conflicting_files) + ("" if merge.is_complete else " and perhaps more")
    return (
        f"hookstate merged it with {base} at {merge.base_sha[:7]}, from "
        f"{merge.merge_base_sha[:7]}, and found conflicts in {files}"
    )


def _none(code: Code, because: str) -> Reason:
    return Reason(code, f"There is no trigger: {because}")
