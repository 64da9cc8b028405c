"""Why a pull request has a trigger now, or has none, in plain words. Pure."""

from typing import Literal

from hookstate.reports.wording import ago, duration
from reconcile.conflicts.buildable import why_not_buildable
from store.tables.pulls import Pull
from store.views import View, moment

Code = Literal[
    "conflicting", "mergeable", "not_open", "no_access", "not_read", "computing", "settling"
]


class Reason(View):
    code: Code
    message: str


def reason_for(pull: Pull, *, is_readable: bool, settle: float, now: float) -> Reason:
    head, base, belief = pull.head_sha[:7], pull.base_ref, pull.belief
    if pull.trigger_id:
        return Reason(
            "conflicting",
            f"There is a live trigger, {pull.trigger_id}: hookstate read from GitHub that head "
            f"{head} conflicts with {base}. It ends when the head moves or the conflict is gone.",
        )
    if pull.state != "open":
        return _none("not_open", f"the pull request is {pull.state}.")
    if not is_readable:
        return _none("no_access", "no active installation covers the repository.")
    if belief is None:
        return _none(
            "not_read",
            f"GitHub has not been asked about head {head} on {base} yet, and only hookstate's "
            "own read opens one.",
        )
    if pull.mergeability == "mergeable":
        return _none("mergeable", f"GitHub says that head {head} merges cleanly into {base}.")
    if belief.saw_unknown or belief.provisional == "unknown":
        return _none(
            "computing",
            f"GitHub answers UNKNOWN while it works out whether head {head} conflicts with {base}.",
        )
    return _none(
        "settling",
        f"GitHub says {belief.provisional.upper()}, but after a push it can repeat its previous "
        "answer. This one is provisional: it is believed after an UNKNOWN, or if it still stands "
        f"in {duration(belief.provisional_since + settle - now)}.",
    )


def caveats(pull: Pull, default_branch: str | None, *, base_moved: bool, now: float) -> list[str]:
    """What is about to change the answer, or keeps a gateway from acting on it."""
    if pull.state != "open":
        return []
    notes = [f"Last read from GitHub: {ago(moment(pull.checked_at))}."]
    if pull.last_error:
        notes.append(f"The latest read failed, so the answer before it stands: {pull.last_error}")
    if base_moved:
        notes.append(f"{pull.base_ref} has moved since then, so a check is queued.")
    elif pull.check_due_at and pull.check_due_at > now:
        notes.append(f"The next check is in {duration(pull.check_due_at - now)}.")
    elif pull.check_due_at:
        notes.append("A check is due now.")
    if pull.trigger_id and (where := why_not_buildable(pull, default_branch)):
        notes.append(f"The head is {where}, so `verify` will refuse a build.")
    return notes


def _none(code: Code, because: str) -> Reason:
    return Reason(code, f"There is no trigger: {because}")
