"""`hookstate serve`."""

import click


@click.command()
def serve() -> None:
    """Receive webhooks, answer gateways and reconcile, until SIGTERM or Ctrl-C."""
    from hookstate.settings import load_settings

    settings = load_settings()

    import uvloop

    from hookstate.logs import configure_logging
    from hookstate.server import app as server

    configure_logging(settings)
    uvloop.run(server.serve(settings))
