"""Which default branches have lately lost their protection.

A count of findings cannot tell: it also rises with a new repository, and one fix hides one loss.
"""

import json
from typing import Any

from store.db.reader import Reader
from store.queries import events
from store.vocabulary import DEFAULT_FACTORY

CHANGES_SEARCHED = 2000


def lost_protection(db: Reader, since: float) -> set[int | None]:
    """The ids of the repositories that became open to a push since then, and have stayed so."""
    lost: set[int | None] = set()
    changes = events.latest(db, DEFAULT_FACTORY, CHANGES_SEARCHED, types=["protection.changed"])
    for event in reversed([each for each in changes if each.at >= since]):
        data = json.loads(event.data)
        if not _is_open(data["after"]):
            lost.discard(event.repository_id)
        elif not _is_open(data["before"]):
            lost.add(event.repository_id)
    return lost


def _is_open(protection: dict[str, Any]) -> bool:
    return protection["pullRequest"] == "not_required" or bool(protection["appCanBypass"])
