"""The command line. Commands import what they need lazily, so that --help is instant."""

import gc
from typing import Any

import click

from hookstate import __version__
from hookstate.cli import (
    backup,
    conflicts,
    deliveries,
    doctor,
    events,
    explain,
    factories,
    keys,
    reconcile,
    repositories,
    serve,
    setup,
    status,
)
from hookstate.errors import Mistake
from hookstate.terminal import note
from store.errors import StoreError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Mistake, StoreError) as mistake:
            note(f"hookstate: {mistake}")
            ctx.exit(1)


@click.group("hookstate", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="hookstate", message="%(prog)s %(version)s")
def main() -> None:
    """Knows the state of a GitHub App's repositories, so that gateways need not ask GitHub.

    Settings come from HOOKSTATE_… environment variables or a .env file.

    \b
    Shell completion (or zsh_source, fish_source):
      eval "$(_HOOKSTATE_COMPLETE=bash_source hookstate)"
    """
    # At Python's default of 2,000, the collector slows start-up and ingest, and finds nothing.
    gc.set_threshold(20_000)


for command in (
    backup.backup,
    backup.restore,
    conflicts.conflicts,
    deliveries.deliveries,
    doctor.doctor,
    events.events,
    explain.explain,
    factories.factories,
    keys.keys,
    reconcile.reconcile,
    repositories.repositories,
    serve.serve,
    setup.setup,
    status.status,
):
    main.add_command(command)
