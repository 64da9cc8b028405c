"""What is left of GitHub's rate limits."""

from store.db.reader import Reader
from store.tables.quotas import Quota


def quotas_of(db: Reader, installation_id: int) -> list[Quota]:
    found = (db.get(Quota, (installation_id, resource)) for resource in ("core", "graphql"))
    return [quota for quota in found if quota]
