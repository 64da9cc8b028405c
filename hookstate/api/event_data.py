"""The shape of `data` in each type of event, for the OpenAPI document.

Events are stored as JSON, so nothing else declares this. A test checks real events against it.
"""

from typing import Any

from msgspec import Struct

from store.tables.protection import RulesetSettings
from store.views import View
from store.views.files import FileSummary
from store.views.installations import InstallationView, RepositoryView
from store.views.protection import ProtectionChange, ProtectionView, RulesetView
from store.views.pulls import PullView, TriggerView
from store.views.tenants import FactoryView
from store.vocabulary import EventType, Permissions, PullState


class Change[Before, After](Struct):
    before: Before
    after: After


class PullEdit(View):
    head_ref: str
    draft: bool


# An event's data has the fields of all its parts.
DATA_PARTS: dict[EventType, tuple[Any, ...]] = {
    "pull_request.opened": (PullView,),
    "pull_request.head_moved": (PullView, Change[str, str]),
    "pull_request.retargeted": (PullView, Change[str, str]),
    "pull_request.edited": (PullView, Change[PullEdit, PullEdit]),
    "pull_request.closed": (PullView, Change[PullState, PullState]),
    "pull_request.reopened": (PullView, Change[PullState, PullState]),
    "conflict.detected": (TriggerView,),
    "conflict.ended": (TriggerView,),
    "conflict.released": (TriggerView,),
    "installation.created": (InstallationView,),
    "installation.permissions_changed": (InstallationView, Change[Permissions | None, Permissions]),
    "installation.renamed": (InstallationView, Change[str, str]),
    "installation.suspended": (InstallationView,),
    "installation.unsuspended": (InstallationView,),
    "installation.deleted": (InstallationView,),
    "repository.added": (RepositoryView,),
    "repository.renamed": (RepositoryView, Change[str, str]),
    "repository.default_branch_changed": (RepositoryView, Change[str | None, str]),
    "repository.removed": (RepositoryView,),
    "repository.archived": (RepositoryView,),
    "repository.unarchived": (RepositoryView,),
    "ruleset.created": (RulesetView,),
    "ruleset.edited": (RulesetView, Change[RulesetSettings | None, RulesetSettings]),
    "ruleset.withdrawn": (RulesetView,),
    "ruleset.deleted": (RulesetView,),
    "protection.changed": (ProtectionChange, Change[ProtectionView, ProtectionView]),
    "file.changed": (FileSummary, Change[str | None, str | None]),
    "factory.changed": (FactoryView, Change[FactoryView | None, FactoryView | None]),
}
