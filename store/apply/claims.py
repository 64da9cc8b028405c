"""Taking, releasing and lapsing the claims that give each conflict one build."""

from store.apply.feed import emit
from store.apply.handlers import handles
from store.db.transaction import Transaction
from store.facts.pulls import ClaimsDue
from store.queries import claims, triggers
from store.queries.health import CLOCK_SKEW_SECONDS
from store.queries.triggers import Situation
from store.queue.work import enqueue
from store.tables.installations import Repository
from store.tables.pulls import Claim, Pull, Trigger
from store.views.pulls import trigger_view
from store.vocabulary import Priority


def take(tx: Transaction, factory: str, trigger_id: str, holder: str, seconds: int) -> Situation:
    """Take or renew the claim if nothing stands against it. Returns how things then stand."""
    situation = triggers.situation_in(tx, factory, trigger_id)
    trigger, claim = situation.trigger, situation.claim
    if trigger.ended_at or not situation.resolve_conflicts or situation.rival_claim(holder):
        return situation
    is_renewal = claim is not None and claim.is_held(tx.now)
    if claim and claim.holder and not is_renewal:
        _free(tx, situation.repository, claim)
    situation.claim = Claim(
        repository_id=trigger.repository_id,
        number=trigger.number,
        head_sha=trigger.head_sha,
        factory=factory,
        holder=holder,
        claimed_at=tx.now,
        expires_at=tx.now + seconds,
        attempt=(claim.attempt if claim else 0) + (0 if is_renewal else 1),
    )
    tx.put(situation.claim)
    _check_at_expiry(tx, situation.repository, situation.claim)
    return situation


def release(tx: Transaction, factory: str, trigger_id: str, holder: str) -> Situation:
    """Release the claim if it is this holder's. Returns how things then stand."""
    situation = triggers.situation_in(tx, factory, trigger_id)
    if (claim := situation.claim) and (claim.factory, claim.holder) == (factory, holder):
        _free(tx, situation.repository, claim)
    return situation


def inherit(tx: Transaction, repository: Repository, trigger: Trigger) -> Claim | None:
    """A new trigger meets the claim that an earlier one on the same head has left."""
    claim = claims.claim_on(tx, trigger)
    if claim and claim.is_held(tx.now):
        _check_at_expiry(tx, repository, claim)
    elif claim:
        claim.holder = None
        tx.put(claim)
    return claim


@handles(ClaimsDue)
def lapse(tx: Transaction, fact: ClaimsDue) -> None:
    repository = tx.one(Repository, fact.repository_id)
    for claim in claims.with_holders(tx, repository.id):
        if claim.claimed_at > tx.now + CLOCK_SKEW_SECONDS:
            # It was dated by a clock that ran ahead, so its term starts now.
            claim.claimed_at, claim.expires_at = tx.now, tx.now + claim.term
            tx.put(claim)
        if claim.is_held(tx.now):
            _check_at_expiry(tx, repository, claim)
        else:
            _free(tx, repository, claim)


def _free(tx: Transaction, repository: Repository, claim: Claim) -> None:
    claim.holder = None
    tx.put(claim)
    pull = tx.get(Pull, (claim.repository_id, claim.number))
    if pull and pull.trigger_id and pull.head_sha == claim.head_sha:
        view = trigger_view(tx.one(Trigger, pull.trigger_id), repository.name, claim)
        emit(tx, "conflict.released", repository, view)


def _check_at_expiry(tx: Transaction, repository: Repository, claim: Claim) -> None:
    """Each pass of a repository's conflict checks also lapses its claims."""
    enqueue(tx, "conflicts", repository, Priority.CONFLICTS, delay=claim.expires_at - tx.now)
