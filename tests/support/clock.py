"""A clock for the service and the simulated GitHub, so that tests need not sleep."""

import time


class MovableClock:
    """The machine's clock, plus whatever a test has skipped."""

    def __init__(self):
        self.skipped = 0

    def __call__(self):
        return time.time() + self.skipped

    async def skip(self, hookstate, seconds):
        self.skipped += seconds
        await hookstate.store.write(lambda tx: None)  # the worker cannot hear the clock move
