"""Stored things as gateways see them, in responses and in the data of events."""

from datetime import UTC, datetime
from typing import overload

from msgspec import Struct

from store.tables.deliveries import Delivery as Delivery
from store.tables.feed import Event as Event
from store.tables.installations import Installation as Installation
from store.tables.installations import Repository as Repository
from store.tables.protection import Protection as Protection
from store.tables.protection import Ruleset as Ruleset
from store.tables.pulls import HeadMove as HeadMove
from store.tables.pulls import Pull as Pull
from store.tables.pulls import Trigger as Trigger
from store.tables.queue import Run as Run
from store.tables.queue import RunError as RunError
from store.vocabulary import DeliveryRoute as DeliveryRoute
from store.vocabulary import DeliveryStatus as DeliveryStatus
from store.vocabulary import EndReason as EndReason
from store.vocabulary import EventType as EventType
from store.vocabulary import InstallationStatus as InstallationStatus
from store.vocabulary import JobName as JobName
from store.vocabulary import Mergeability as Mergeability
from store.vocabulary import Permissions as Permissions
from store.vocabulary import PullState as PullState
from store.vocabulary import Requirement as Requirement
from store.vocabulary import RequirementReason as RequirementReason
from store.vocabulary import RunStatus as RunStatus
from store.vocabulary import Source as Source


class View(Struct, rename="camel"):
    pass


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
