"""Pure verdicts on a default branch's protection."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from store.facts.protection import Verdict

# A number is classic protection that requires a pull request with that many approvals.
Classic = int | Literal["off", "unreadable", "no_pull_request"]


class Evidence(Struct, frozen=True):
    # From each ruleset with an active pull request rule to the approvals that it asks for.
    rules: Mapping[int, int] = {}
    classic: Classic = "off"
    is_empty: bool = False
    plan_lacks_rules: bool = False


def protection(evidence: Evidence) -> Verdict:
    if evidence.is_empty:
        return Verdict("unknown", "empty_repository")
    classic = [evidence.classic] if isinstance(evidence.classic, int) else []
    if evidence.rules:
        return Verdict("required", "ruleset", max([*evidence.rules.values(), *classic]))
    if classic:
        return Verdict("required", "classic", classic[0])
    if evidence.classic == "unreadable":
        return Verdict("unknown", "classic_unreadable")
    return Verdict("not_required", "plan_unavailable" if evidence.plan_lacks_rules else "no_rule")


def app_can_bypass(modes: Sequence[str | None]) -> bool | None:
    """From each requiring ruleset's `current_user_can_bypass`. One that binds the App suffices."""
    if "never" in modes:
        return False
    return None if None in modes else True


def admits_any_branch(patterns: Sequence[str]) -> bool:
    return any(pattern and not pattern.strip("*/") for pattern in patterns)
