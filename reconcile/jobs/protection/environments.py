"""Which deployment environments any branch may use."""

from msgspec import structs

from reconcile.context import is_access_lost, unless_refused
from reconcile.github.failures import GitHubError, Refused
from reconcile.jobs.protection.batch import Batch
from reconcile.jobs.protection.graphql import Shown
from reconcile.jobs.protection.rest import Rest
from reconcile.jobs.protection.verdicts import OFF, BranchEvidence
from store.facts.protection import Environments
from store.tables.protection import EnvironmentsCheck, Protection
from store.vocabulary import DAY


async def read_environments(
    batch: Batch, shown: Shown, stored: Protection, evidence: BranchEvidence
) -> tuple[Environments, GitHubError | None]:
    """What to store, and the failure if there was one. A failure keeps the last good list."""
    if batch.context.is_withheld("actions"):
        return Environments(None, EnvironmentsCheck()), None
    last, has_classic = stored.environments, evidence.classic != OFF
    check = EnvironmentsCheck(batch.context.clock(), shown.environment_count, has_classic)
    if shown.environment_count == 0 and not batch.is_requested:
        return Environments([], check), None

    async def read(rest: Rest) -> Environments:
        call = rest.open_environments(has_classic=has_classic)
        # A 404 cannot mean that there are none where GraphQL has counted some.
        answers = ["plan"] if shown.environment_count else ["plan", "not_found"]
        return Environments(await unless_refused(call, *answers), check)

    has_changed = (last.count, last.has_classic_protection) != (check.count, has_classic)
    is_due = has_changed or not last.checked_at
    kept = Environments(stored.open_environments, last, stored.environments_unread or is_due)
    try:
        if is_due or batch.is_requested or (kept.is_unread and not last.refusal):
            return await read(batch.rest(shown.name)), None
        return await batch.recheck(shown.name, last.checked_at, DAY, read) or kept, None
    except Refused as refusal:
        if is_access_lost(refusal):
            raise
        # Asking again soon will not help, so this counts as the day's read.
        refused = structs.replace(check, refusal=str(refusal))
        return structs.replace(kept, check=refused), refusal
    except GitHubError as failure:
        return kept, failure
