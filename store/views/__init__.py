"""Stored things as gateways see them, in responses and in the data of events."""

from datetime import UTC, datetime
from typing import overload

from msgspec import Struct


class View(Struct, rename="camel"):
    pass


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
