"""Claims on conflicts."""

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import param
from store.tables.pulls import Claim, Trigger
from store.vocabulary import DAY

LONGEST_CLAIM_SECONDS = DAY
LONGEST_HOLDER = 200

_claims, _triggers = table(Claim), table(Trigger)

IS_ON_TRIGGER = sa.and_(
    _claims.c.repository_id == _triggers.c.repository_id,
    _claims.c.number == _triggers.c.number,
    _claims.c.head_sha == _triggers.c.head_sha,
)
IS_HELD = _claims.c.holder.is_not(None) & (_claims.c.expires_at > param("now"))
_WITH_HOLDERS = sa.select(_claims).where(
    _claims.c.repository_id == param("id"), _claims.c.holder.is_not(None)
)


def claim_on(db: Reader, trigger: Trigger) -> Claim | None:
    return db.get(Claim, (trigger.repository_id, trigger.number, trigger.head_sha))


def with_holders(db: Reader, repository_id: int) -> list[Claim]:
    """Those that are held, or have run out unannounced."""
    return db.records(Claim, _WITH_HOLDERS, id=repository_id)
