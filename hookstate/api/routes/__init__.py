"""Importing this package fills the table of routes."""

from hookstate.api.routes import (
    access,
    events,
    factories,
    installations,
    pulls,
    runs,
    service,
    triggers,
)

__all__ = ["access", "events", "factories", "installations", "pulls", "runs", "service", "triggers"]
