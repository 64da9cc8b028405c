"""What the handlers of one running server share."""

from hookstate.api.keyring import Keyring
from hookstate.api.waiters import Waiters
from hookstate.connections import job_intervals
from hookstate.settings import Settings
from reconcile.github.client import GitHub
from reconcile.verify import Verifier
from store.database import Store


class Service:
    def __init__(self, settings: Settings, store: Store, github: GitHub | None) -> None:
        self.settings = settings
        self.store = store
        self.github = github
        self.intervals = job_intervals(settings)
        self.verifier = Verifier(store, github, settings.settle_seconds) if github else None
        self.keyring = Keyring(store)
        self.waiters = Waiters(store)
