"""What an event changed, in a few words. Pure.

Events that an earlier release stored lack the newer fields, so those are all read as optional.
"""

from collections.abc import Iterator
from typing import Any

from hookstate.reports.wording import some_files, some_of, spoken

type Data = dict[str, Any]

ITEMS_SHOWN, FILES_SHOWN = 5, 3

# Where a field's own name is long or says too little.
_LABELS = {
    "required_approving_review_count": "required approvals",
    "requiredApprovals": "required approvals",
    "appCanBypass": "the App may bypass",
    "headRef": "head branch",
}
# Null in these means that GitHub did not show that part of a ruleset, not that it was removed.
_NULL_IF_UNSEEN = {"target", "conditions", "rules", "bypassActors"}


def describe(event_type: str, data: Data) -> str:
    before: Any = data.get("before")
    after: Any = data.get("after")
    match event_type.split("."):
        case ["pull_request", "head_moved"]:
            return f"{before[:7]} → {after[:7]}"
        case ["pull_request", "closed" | "reopened" | "opened" as action]:
            merged = "merged: " if action == "closed" and after == "merged" else ""
            return f"{merged}{data['headRef']} into {data['baseRef']}"
        case ["conflict", "ended"]:
            return spoken(data["endReason"])
        case ["conflict", _]:
            return _conflict(data)
        case ["protection", _]:
            return _protection(data)
        case ["ruleset" | "factory", _]:
            return _named(data["name"], before, after)
        case ["file", _]:
            return f"{data['path']} {'changed' if data['exists'] else 'is absent'}"
        case ["installation", "permissions_changed"]:
            return _named(data["account"], before, after)
        case ["pull_request", "edited"]:
            return _listed(before, after)
        case [_, "renamed" | "retargeted" | "default_branch_changed"]:
            return f"{_value(before)} → {after}"
    return str(data.get("account", ""))


def _conflict(trigger: Data) -> str:
    branches = f"{trigger['headRef']} with {trigger['baseRef']}"
    if files := trigger.get("conflictingFiles"):
        is_complete = trigger["conflictingFilesComplete"]
        return f"{branches} in {some_files(files, is_complete, FILES_SHOWN)}"
    return branches


def _protection(data: Data) -> str:
    def compared_fields(protection: Data) -> Data:
        rule = f"{spoken(protection['pullRequest'])} ({spoken(protection['reason'])})"
        return {
            "pull request": rule,
            "requiredApprovals": protection["requiredApprovals"],
            "appCanBypass": bool(protection["appCanBypass"]),
            "open environments": protection["openEnvironments"] or [],
            "rulesets": [each["name"] for each in protection.get("rulesets", [])],
        }

    changes = _listed(compared_fields(data["before"]), compared_fields(data["after"]))
    cause = data.get("ruleset")
    return f"{changes} (ruleset {cause['name']})" if cause else changes


def _named(name: str, before: Data | None, after: Data | None) -> str:
    changes = _listed(before, after) if before is not None and after is not None else ""
    return f"{name}: {changes}" if changes else name


def _listed(before: Data, after: Data) -> str:
    return "; ".join(_differences("", before, after))


def _differences(name: str, before: Any, after: Any) -> Iterator[str]:
    """Each under the name of its innermost field, which is what GitHub's own screens show."""
    if name == "bypassActors" and before is None and after:
        # Only webhooks show this list, so its first edit has nothing to be compared with.
        yield f"bypass actors, not shown before: {_value(after)}"
    if before == after or (name in _NULL_IF_UNSEEN and None in (before, after)):
        return
    if name == "rules":
        yield from _rule_differences(before, after)
    elif isinstance(before, dict) and isinstance(after, dict):
        for field in before | after:
            yield from _differences(field, before.get(field), after.get(field))
    elif isinstance(before, list) and isinstance(after, list):
        old, new = ({*map(_value, items)} for items in (before, after))
        for verb, items in (("removed", old - new), ("added", new - old)):
            if items:
                yield f"{_label(name)}: {verb} {some_of(sorted(items), ITEMS_SHOWN)}"
    else:
        yield f"{_label(name)} {_value(before)} → {_value(after)}"


def _rule_differences(before: list[Data], after: list[Data]) -> Iterator[str]:
    old, new = ({r["type"]: r.get("parameters") or {} for r in rules} for rules in (before, after))
    yield from _differences("rule", [*map(spoken, old)], [*map(spoken, new)])
    for kind in old:
        if kind in new:
            yield from _differences(kind, old[kind], new[kind])


def _label(name: str) -> str:
    words = "".join(f" {letter.lower()}" if letter.isupper() else letter for letter in name)
    return _LABELS.get(name, spoken(words))


def _value(value: Any) -> str:
    match value:
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case dict():
            return " ".join(_value(each) for each in value.values() if each is not None)
        case list():
            return some_of([*map(_value, value)], ITEMS_SHOWN) or "none"
    return str(value)
