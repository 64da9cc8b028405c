"""What the handlers of one running server share."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial

from hookstate.api.keyring import Keyring
from hookstate.api.waiters import Waiters
from hookstate.background import in_background
from hookstate.connections import job_intervals
from hookstate.reports.health import STORE_IS_DOWN, Health, assess, read_evidence
from hookstate.settings import Settings
from ingest.recorder import Recorder
from reconcile.conflicts.verify import Verifier
from reconcile.fan_outs import continue_fan_outs
from reconcile.github.client import GitHub
from reconcile.recovery import until_done
from reconcile.schedule import Schedule
from reconcile.worker import Worker
from store.database import Store
from store.errors import StatementFailed, Unavailable
from store.vocabulary import DAY


class Service:
    def __init__(self, settings: Settings, store: Store, github: GitHub | None) -> None:
        self.settings = settings
        self.store = store
        self.github = github
        self.intervals = job_intervals(settings)
        self.verifier = Verifier(store, github, settings.settle_seconds) if github else None
        self.keyring = Keyring(store)
        self.waiters = Waiters(store)
        self.recorder = Recorder(store)

    def in_background(self) -> AbstractAsyncContextManager[None]:
        """Everything that the server does unasked."""
        store, settings = self.store, self.settings
        loops: dict[str, Callable[[], Awaitable[None]]] = {
            "watching the database": store.watch,
            "long polls": self.waiters.follow,
            "fan-outs": partial(continue_fan_outs, store),
            "timers": Schedule(store, self.intervals, settings.retention_days * DAY).run,
        }
        if self.github:
            loops["worker"] = Worker(store, self.github, settings).run
        return in_background(*(until_done(store, name, loop) for name, loop in loops.items()))

    async def health(self, factory: str | None = None) -> Health:
        """With no factory, as anyone may see it."""
        if self.recorder.is_refusing:
            return STORE_IS_DOWN
        try:
            # Finding one factory's failures may mean passing over those of all others.
            read = self.store.scan if factory else self.store.read
            evidence = await read(read_evidence, factory)
            if self.store.last_write_failed:
                await self.store.try_writing()
        except Unavailable, StatementFailed:
            return STORE_IS_DOWN
        sql_fails = self.store.statement_error is not None
        return assess(evidence, self.intervals, self.store.clock(), sql_fails=sql_fails)
