"""A check, and the verdicts on what the store holds. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

from hookstate.reports import health
from hookstate.reports.access import AccessReport
from hookstate.reports.findings import Finding, suspended
from hookstate.reports.wording import ago, counted, spoken
from store.findings import FindingCode
from store.tables.installations import Installation
from store.tables.queue import Run, SweepState
from store.views import View, moment
from store.views.tenants import FactoryView
from store.vocabulary import AccessStatus, JobName

# The jobs that access reports are made from.
ACCESS_JOBS: tuple[JobName, ...] = ("installations", "protection")
REFRESH = f"Run `hookstate reconcile {' '.join(ACCESS_JOBS)}`"

# "skip" is for a check that had nothing to try. It is no pass, and no fault.
Status = AccessStatus | Literal["skip"]


class Check(View):
    name: str
    status: Status
    message: str
    fix: str | None = None
    # For a repository: the codes of its access report's findings.
    codes: list[FindingCode] = field(default_factory=list)


class Diagnosis(Struct):
    own: list[Check]
    repositories: list[AccessReport]

    @property
    def counts(self) -> Counter[Status]:
        return Counter([c.status for c in self.own] + [r.status for r in self.repositories])

    @property
    def status(self) -> AccessStatus:
        counts = self.counts
        return "fail" if counts["fail"] else "warn" if counts["warn"] else "pass"

    @property
    def checks(self) -> list[Check]:
        return [*self.own, *map(repository, self.repositories)]


def database(location: str, failed_deliveries: int) -> Check:
    if failed_deliveries:
        return Check(
            "Database",
            "warn",
            f"{location} holds {counted(failed_deliveries, 'delivery', 'deliveries')} that could "
            "not be applied.",
            "`hookstate deliveries list --failed` says why, and `replay --failed` tries again.",
        )
    return Check("Database", "pass", f"{location} can be read and written.")


def broken_database(error: Exception) -> Diagnosis:
    fix = "Check HOOKSTATE_DATA_DIR or HOOKSTATE_DATABASE_URL, the disk's space and its owner."
    return Diagnosis([Check("Database", "fail", str(error), fix)], [])


def server(is_served: bool) -> Check:
    """Having none is no fault: `reconcile` works alone, and doctor may come before `serve`."""
    if is_served:
        return Check("Server", "pass", "One is running on this database.")
    return Check("Server", "pass", "None is running; `hookstate serve` keeps the state fresh.")


def reread_state(runs: Sequence[Run]) -> Check:
    for run in runs:
        if run.errors:
            error = run.errors[0]
            where = f" for {error.repository}" if error.repository else ""
            return Check(
                "Stored state",
                "warn" if run.done else "fail",
                f"{counted(run.failed, 'read')} of {run.job} failed, so older values stand. "
                f"The first{where}: {error.message}",
                f"{REFRESH} to try again and see each failure.",
            )
        if run.finished_at is None:
            message = f"Part of the {run.job} job waits for GitHub's quota, so older values stand."
            return Check("Stored state", "warn", message, "`hookstate status` says until when.")
    return Check("Stored state", "pass", "Reread from GitHub just now.")


def stored_state(
    jobs: Sequence[SweepState], intervals: Mapping[JobName, float], now: float
) -> Check:
    if not all(job.finished_at for job in jobs):
        message = "No sweep has finished, so repositories may be missing below."
        return Check("Stored state", "warn", message, "Put right what fails above.")
    age = f"Read from GitHub {ago(moment(min(job.finished_at or 0 for job in jobs)))}"
    fix = f"{REFRESH}, with `--repo OWNER/NAME` for just one."
    for job in jobs:
        if job.last_error:
            return Check("Stored state", "warn", f"{age}, with failures: {job.last_error}", fix)
        if health.is_overdue(job, intervals.get(job.name, 0), now):
            return Check("Stored state", "warn", f"{age}; the {job.name} sweep is overdue.", fix)
    return Check("Stored state", "pass", f"{age}. Fixed something since? {fix}")


def installations(
    known: Sequence[Installation], reports: Sequence[AccessReport], install_url: str
) -> Check:
    live = [each for each in known if each.status != "deleted"]
    covered = [each.installation.id for each in reports if each.installation]
    reported = set(covered)
    for each in live:
        # A suspended installation lists no repositories, so none of their checks may tell of it.
        if each.status == "suspended" and each.id not in reported:
            finding = suspended(each)
            return Check("Installations", "fail", finding.message, finding.fix)
    if not covered:
        fix = f"Install it at {install_url}"
        return Check("Installations", "warn", "The App covers no repository.", fix)
    repositories = counted(len(covered), "repository", "repositories")
    return Check("Installations", "pass", f"{counted(len(live), 'account')}, {repositories}.")


def links(factories: Sequence[FactoryView]) -> Iterator[Check]:
    for factory in factories:
        name = f"Factory: {factory.name}"
        messages, fixes = [], []
        if unbound := factory.unbound_links:
            messages.append(f"No installation covers {', '.join(unbound)}.")
            fixes.append("Check the spelling, or install the App there.")
        if lapsed := factory.lapsed_links:
            messages.append(f"Transferred to another account, so lapsed: {', '.join(lapsed)}.")
            fixes.append("Link the new name if the factory should still see it.")
        if messages:
            fixes.append(f"`hookstate factories unlink {factory.name} NAME` removes a link.")
            yield Check(name, "warn", " ".join(messages), " ".join(fixes))


def fix_of(finding: Finding) -> str:
    return f"{finding.fix} {finding.url}" if finding.url else finding.fix


def repository(report: AccessReport) -> Check:
    name, findings = f"GitHub App: {report.repository}", report.findings
    if not findings:
        rule = spoken(report.protection.reason)
        message = f"Permissions accepted; {report.default_branch} requires a pull request ({rule})."
        return Check(name, report.status, message)
    return Check(
        name,
        report.status,
        " ".join(finding.message for finding in findings),
        " ".join(map(fix_of, findings)),
        [finding.code for finding in findings],
    )
