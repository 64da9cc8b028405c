"""Where a build may push. Pure."""

from store.facts.pulls import PullDetails
from store.tables.pulls import Pull, Trigger


def why_not_buildable(pull: Pull | PullDetails | Trigger, default_branch: str | None) -> str | None:
    """Why no build may push to this head, if none may."""
    if pull.from_fork:
        return "in a fork"
    return "the default branch" if pull.head_ref == default_branch else None
