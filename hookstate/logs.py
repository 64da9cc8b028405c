"""Structured logs on standard error: ours and the libraries', in one format."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from hookstate.settings import Settings
from hookstate.terminal import harmless


class _BestEffortLogger(structlog.WriteLogger):
    """A log on a full disk, or a closed pipe, must not fail the work that it reports."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = exception = msg


def configure_logging(settings: Settings) -> None:
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        # Makes plain text of a traceback. Richer renderers show locals, and those hold secrets.
        structlog.processors.format_exc_info,
        *_renderers(settings.log_format),
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _BestEffortLogger(sys.stderr),
        cache_logger_on_first_use=True,
    )

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *processors],
        )
    )
    # Below WARNING, libraries log request lines and SQL parameters.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)


def _renderers(log_format: str) -> list[Processor]:
    if log_format == "json":
        # Its output is printable ASCII, so every control character is already an escape.
        return [structlog.processors.JSONRenderer(default=str)]
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    return [_escape_controls, console]


def _escape_controls(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    traceback = event.pop("exception", None)
    escaped = {harmless(key): harmless(str(value)) for key, value in event.items()}
    if traceback:
        # Indented, so that a line break in an exception's message cannot pose as a log line.
        lines = str(traceback).split("\n")
        escaped["exception"] = "\n".join(f"    {harmless(line)}" for line in lines)
    return escaped
