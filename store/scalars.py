"""The ids, text and times that both databases can store, for checking input."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

Id = Annotated[int, Meta(ge=1, le=2**63 - 1)]
# PostgreSQL stores no NUL, and indexes no long text. GitHub's own limits are tighter.
Text = Annotated[str, Meta(max_length=512, pattern="^[^\x00]*$")]
Time = Annotated[datetime, Meta(tz=True)]


def seconds(time: datetime) -> float:
    """Whole seconds, because only some of GitHub's answers carry fractions."""
    if not 1970 <= time.year < 9999:
        raise ValueError(f"{time} is not a plausible time")
    return time.timestamp() // 1
