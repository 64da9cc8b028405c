"""Which default branches have lately lost their protection.

A count of findings cannot tell: it also rises with a new repository, and one fix hides one loss.
"""

import json

from store.db.reader import Reader
from store.queries import histories

_PROTECTING = ("ruleset", "classic", "classic_unreadable")


def lost_protection(db: Reader, since: float) -> set[int | None]:
    """The ids of the repositories that are open to a push, and were not at some time since then."""
    return {
        event.repository_id
        for event in histories.of_open_branches(db, since)
        if (before := json.loads(event.data)["before"])["reason"] in _PROTECTING
        and not before["appCanBypass"]
    }
