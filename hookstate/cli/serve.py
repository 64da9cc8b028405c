"""`hookstate serve`."""

import click
lazy import uvloop

lazy from hookstate.logs import configure_logging
lazy from hookstate.server import app as server
lazy from hookstate.settings import load_settings


@click.command()
def serve() -> None:
    """Receive webhooks, answer gateways and reconcile, until SIGTERM or Ctrl-C."""
    settings = load_settings()
    configure_logging(settings)
    uvloop.run(server.serve(settings))
