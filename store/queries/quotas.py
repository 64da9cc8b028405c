"""What is left of GitHub's rate limits."""

import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import param
from store.tables.quotas import Quota, untouched_quotas

_quotas = table(Quota)
_OF_INSTALLATION = sa.select(_quotas).where(_quotas.c.installation_id == param("installation"))


def quotas_by_resource(db: Reader, installation_id: int) -> dict[str, Quota]:
    stored = db.records(Quota, _OF_INSTALLATION, installation=installation_id)
    return untouched_quotas(installation_id) | {quota.resource: quota for quota in stored}
