"""What most commands share."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import wraps
from typing import Any, Concatenate
lazy import asyncio

import click

lazy from hookstate.connections import store_for
lazy from hookstate.logs import configure_logging
lazy from hookstate.settings import Settings, load_settings
lazy from store.database import Store

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
ID = click.IntRange(1, 2**63 - 1)


class Opened:
    # Not a NamedTuple, which would read its annotations and so load the lazy imports.
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store


def with_store[**P](
    command: Callable[Concatenate[Opened, P], Coroutine[Any, Any, None]],
) -> Callable[P, None]:
    """Run an async command with the settings loaded and the store open."""

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        settings = load_settings()
        # A command reports for itself; the log would only say it twice.
        is_set = "LOG_LEVEL" in settings.origins
        configure_logging(settings if is_set else replace(settings, log_level="error"))

        async def opened() -> None:
            async with store_for(settings) as store:
                await command(Opened(settings, store), *args, **kwargs)

        asyncio.run(opened())

    return run
