"""The one path from facts to stored state, whether a webhook or a job found them."""

from collections.abc import Callable, Iterable
from typing import Any

from store import facts
from store.apply import installations, protection, pulls, reads, repositories, rulesets
from store.facts import Fact
from store.tables import Installation, Protection, Pull, Repository, Ruleset, RulesetUse, Work
from store.transaction import Cause, Transaction

HANDLERS: dict[type[Fact], Callable[[Transaction, Any], None]] = {
    facts.AppRead: installations.app_read,
    facts.InstallationSeen: installations.seen,
    facts.PermissionsAccepted: installations.permissions_accepted,
    facts.StatusChanged: installations.status_changed,
    facts.AccountRenamed: installations.account_renamed,
    facts.RepositoryMentioned: repositories.mentioned,
    facts.RepositoryEdited: repositories.edited,
    facts.RepositoryHeld: repositories.held,
    facts.RepositoryRemoved: repositories.removed,
    facts.PullDelivered: pulls.delivered,
    facts.PullRead: pulls.read,
    facts.PullUnreadable: pulls.unreadable,
    facts.PullUnlisted: pulls.unlisted,
    facts.ChecksDone: pulls.checks_done,
    facts.BranchPushed: pulls.branch_pushed,
    facts.RulesetSeen: rulesets.seen,
    facts.RulesetUnlisted: rulesets.unlisted,
    facts.ProtectionRulesChanged: protection.rules_changed,
    facts.DefaultBranchRead: protection.default_branch_read,
    facts.ProtectionRead: protection.read,
    facts.BypassRead: protection.bypass_read,
    facts.EnvironmentsRead: protection.environments_read,
    facts.LookAgain: reads.look_again,
    facts.ReadFailed: reads.failed,
    facts.LogFollowed: reads.log_followed,
    facts.LogHeldUp: reads.log_held_up,
    facts.DeliveriesLost: reads.deliveries_lost,
}


def apply(tx: Transaction, cause: Cause, news: Iterable[Fact]) -> None:
    tx.cause = cause
    for fact in news:
        HANDLERS[type(fact)](tx, fact)


def preload(tx: Transaction, news: Iterable[Fact]) -> None:
    """Fetch the rows that the commonest facts need in a few statements, not a few for each."""
    named, pull_keys, protected, ruleset_uses = [], [], [], []
    for fact in news:
        if isinstance(fact, facts.RepositoryMentioned | facts.RepositoryHeld):
            named.append(fact.repository)
        elif isinstance(fact, facts.PullDelivered | facts.PullRead):
            pull_keys.append((fact.repository_id, fact.pull.number))
        elif isinstance(fact, facts.ProtectionRead):
            protected.append(fact.repository_id)
        elif isinstance(fact, facts.RulesetSeen) and fact.repository_id:
            ruleset_uses.append((fact.repository_id, fact.id))
    tx.preload(Repository, (repository.id for repository in named))
    tx.preload(Installation, (each.installation_id for each in named if each.installation_id))
    tx.preload(Pull, pull_keys)
    tx.preload(Work, (("conflicts", repository_id) for repository_id, _ in pull_keys))
    tx.preload(Protection, protected)
    tx.preload(RulesetUse, ruleset_uses)
    tx.preload(Ruleset, (ruleset_id for _, ruleset_id in ruleset_uses))
