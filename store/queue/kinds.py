"""Each kind of work, declared once. A name without a declaration, or the reverse, is an error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from store.facts import Fact
from store.facts.failures import (
    ChecksFailed,
    InstallationReadFailed,
    ProtectionReadFailed,
    PullListingFailed,
)
from store.tables.installations import App, Installation, Repository
from store.vocabulary import JobName, Priority

WorkKind = Literal[
    "app",
    "app_settings",
    "deliveries",
    "links",
    "installation",
    "repositories",
    "repository",
    "protection",
    "files",
    "pulls",
    "conflicts",
]


@dataclass(frozen=True, kw_only=True)
class Kind:
    subject: type[App | Installation | Repository]
    # The function that does it, as `module:function` in the worker's package of jobs.
    job: str
    # The run that it belongs to. Health shows its failures under this name.
    run: JobName
    # The fact to store when it fails, made from the subject's id and the error.
    on_failure: Callable[[int, str], Fact] | None
    # How many subjects the job is given at once.
    batch: int = 1
    # Its priority in a run for more than one repository.
    priority: int = Priority.SWEEP
    # Work that it may enqueue, and that a run then waits for too.
    leads_to: tuple[WorkKind, ...] = ()
    # Whether it is dropped while the installation is suspended or the repository removed.
    needs_access: bool = True


KINDS: dict[str, Kind] = {
    "app": Kind(
        subject=App,
        job="installations:list_all",
        run="installations",
        on_failure=None,
        leads_to=("installation", "repositories"),
    ),
    "app_settings": Kind(
        subject=App,
        job="app_settings:read",
        run="installations",
        on_failure=None,
        priority=Priority.REQUESTED,
    ),
    "deliveries": Kind(
        subject=App,
        job="deliveries:catch_up",
        run="deliveries",
        on_failure=None,
        # A lost delivery must not wait behind the sweeps.
        priority=Priority.REQUESTED,
    ),
    "links": Kind(subject=App, job="links:bind_waiting", run="installations", on_failure=None),
    "installation": Kind(
        subject=Installation,
        job="installations:confirm",
        run="installations",
        on_failure=InstallationReadFailed,
        leads_to=("repositories",),
        needs_access=False,
    ),
    "repositories": Kind(
        subject=Installation,
        job="repositories:list_all",
        run="installations",
        on_failure=InstallationReadFailed,
        leads_to=("repository", "protection", "pulls"),
    ),
    "repository": Kind(
        subject=Repository,
        job="repositories:confirm",
        run="installations",
        on_failure=None,
        batch=20,
        needs_access=False,
    ),
    "protection": Kind(
        subject=Repository,
        job="protection.sweep:sweep",
        run="protection",
        on_failure=ProtectionReadFailed,
        # As many as one query holds for one point.
        batch=37,
        leads_to=("files",),
    ),
    "files": Kind(
        subject=Repository, job="files:read_all", run="protection", on_failure=None, batch=50
    ),
    "pulls": Kind(
        subject=Repository,
        job="pulls:sweep",
        run="pulls",
        on_failure=PullListingFailed,
        batch=25,
        leads_to=("conflicts",),
    ),
    "conflicts": Kind(
        subject=Repository,
        job="pulls:check",
        run="pulls",
        on_failure=ChecksFailed,
        batch=50,
    ),
}

if _half_declared := KINDS.keys() ^ get_args(WorkKind):
    raise TypeError(f"WorkKind and KINDS must both have {', '.join(sorted(_half_declared))}")
