"""What the handlers of one running server share."""

from hookstate.api.keyring import Keyring
from hookstate.api.waiters import Waiters
from hookstate.connections import job_intervals
from hookstate.reports.health import STORE_IS_DOWN, Health, assess
from hookstate.settings import Settings
from ingest.recorder import Recorder
from reconcile.conflicts.verify import Verifier
from reconcile.github.client import GitHub
from store.database import Store
from store.errors import Unavailable
from store.queries import operations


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

    async def health(self) -> Health:
        if self.recorder.is_refusing:
            return STORE_IS_DOWN
        try:
            progress = await self.store.read(operations.progress)
            if self.store.last_write_failed:
                await self.store.try_writing()
        except Unavailable:
            return STORE_IS_DOWN
        return assess(progress, self.intervals, self.store.clock())
