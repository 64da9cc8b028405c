"""Pure verdicts on a default branch's protection."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from store.facts.protection import Verdict


class Classic(Struct, frozen=True):
    """Classic protection. A number means that it requires a pull request with so many approvals."""

    requires: int | Literal["off", "unreadable", "no_pull_request"] = "off"
    exempts_app: bool | None = None


OFF = Classic()


class BranchEvidence(Struct, frozen=True):
    # From each ruleset with an active pull request rule to the approvals that it asks for.
    rules: Mapping[int, int] = {}
    classic: Classic = OFF
    is_empty: bool = False
    plan_lacks_rules: bool = False
    # When REST last bore out GraphQL's word that no pull request is required.
    confirmed_at: float = 0


def protection(evidence: BranchEvidence) -> Verdict:
    if evidence.is_empty:
        return Verdict("unknown", "empty_repository")
    requires = evidence.classic.requires
    classic = requires if isinstance(requires, int) else None
    if evidence.rules:
        return Verdict("required", "ruleset", max(*evidence.rules.values(), classic or 0))
    if classic is not None:
        return Verdict("required", "classic", classic)
    if requires == "unreadable":
        return Verdict("unknown", "classic_unreadable")
    return Verdict("not_required", "plan_unavailable" if evidence.plan_lacks_rules else "no_rule")


def admits_any_branch(patterns: Sequence[str]) -> bool:
    return any(pattern and not pattern.strip("*/") for pattern in patterns)
