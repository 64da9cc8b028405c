"""Following the App's delivery log, to apply the deliveries that never arrived."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import aclosing
from typing import Any

import msgspec
import structlog

from ingest.events import PAYLOAD_TYPES
from ingest.interpret import arrival, interpret, look_again
from ingest.recorder import record_group
from ingest.shapes import Ref
from reconcile.context import JobContext, unless_refused
from reconcile.github.failures import GitHubError, UnexpectedShape, Wait
from reconcile.jobs.installations import read_app
from store import deliveries
from store.deliveries import Received
from store.facts.reads import DeliveriesLost, LogCaughtUp, LogFollowed, LogHeldUp
from store.queries import operations
from store.queue.work import APP
from store.scalars import Id, Text, Time
from store.tables.queue import Watermark
from store.vocabulary import DAY

# Each pass reads this far behind the watermark. GitHub's clock and ours may differ by as much.
OVERLAP_SECONDS = 60
# An attempt can appear in the log minutes after its date, behind the watermark. Each pass looks
# further back for those as far as a few pages reach, and now and then all the way.
LATEST_APPEARANCE_SECONDS, FURTHER_ATTEMPTS, FULL_LOOK_BACK_SECONDS = 600, 200, 300
# A late attempt may be listed ahead of newer ones, so it takes this many old ones to end a pass.
OUT_OF_ORDER_ATTEMPTS = 10
# With no watermark yet, sweeps give the state; the log only adds recent history.
FIRST_LOOK_ATTEMPTS = 1000
FETCHED_AT_ONCE = 8
# A redelivery does not say when it was first sent, so it counts as older than all other news.
BEFORE_ALL_NEWS = 1.0
# For this many passes, some minutes' worth, a payload that fails may hold up those after it.
PATIENT_PASSES = 10
# Only history waits that long. After a few seconds, what they are about is read from GitHub.
PASSES_BEFORE_REREADING = 2

log = structlog.get_logger()


class DeliveryAttempt(Ref):
    guid: Text
    event: Text
    delivered_at: Time
    redelivery: bool = False
    installation_id: Id | None = None
    repository_id: Id | None = None

    @property
    def at(self) -> float:
        return self.delivered_at.timestamp()


class _Request(msgspec.Struct):
    payload: dict[str, Any] | None


class _Detail(msgspec.Struct):
    request: _Request


async def catch_up(context: JobContext) -> None:
    # Another App's log would bring in its installations, and move the watermark past ours.
    await read_app(context.store, context.github)
    watermark = await context.store.read(operations.watermark)
    missing, oldest, caught_up = await _read_log(context, watermark)
    kept_for = (7 if context.github.is_enterprise_server else 3) * DAY
    is_loss_reported = watermark is not None and has_gap(
        watermark, oldest, kept_for, context.clock()
    )
    if is_loss_reported:
        await _report_loss(context)
    for start in range(0, len(missing), FETCHED_AT_ONCE):
        attempts = missing[start : start + FETCHED_AT_ONCE]
        fetched, failure = await _fetch_in_order(
            _fetch(context, each, insist=is_worth_waiting_for(watermark, each.at))
            for each in attempts
        )
        await record_group(context.store, list(filter(None, fetched)))
        for attempt, received in zip(attempts, fetched, strict=False):
            if not (received or is_loss_reported or was_given_up(watermark, attempt.at)):
                is_loss_reported = True
                await _report_loss(context)
        if fetched:
            await context.add_facts(APP, LogFollowed(attempts[len(fetched) - 1].at))
        if failure:
            await context.add_facts(APP, LogHeldUp())
            if watermark and watermark.passes_held_up == PASSES_BEFORE_REREADING:
                await _reread_subjects(context, missing[start + len(fetched) :])
            raise failure
    await context.add_facts(APP, caught_up)


def is_worth_waiting_for(watermark: Watermark | None, delivered_at: float) -> bool:
    is_patient = watermark is None or watermark.passes_held_up < PATIENT_PASSES
    return is_patient and not was_given_up(watermark, delivered_at)


def was_given_up(watermark: Watermark | None, delivered_at: float) -> bool:
    """Later passes meet a lost delivery again. It is worth one full sweep only."""
    if watermark is None or watermark.gap_found_at is None:
        return False
    return delivered_at <= min(watermark.delivered_at, watermark.gap_found_at + OVERLAP_SECONDS)


def was_pruned(watermark: Watermark | None, pruned_before: float, delivered_at: float) -> bool:
    """Whether a delivery is missing only because it was applied so long ago."""
    was_passed = watermark is None or delivered_at <= watermark.delivered_at
    return was_passed and delivered_at < pruned_before + OVERLAP_SECONDS


def has_gap(watermark: Watermark, oldest: float | None, kept_for: float, now: float) -> bool:
    """Whether GitHub may have dropped deliveries from its log before we saw them."""
    if oldest is not None and oldest <= watermark.delivered_at:
        return False
    if now - watermark.caught_up_at > kept_for:
        return True
    # The last delivery applied is gone from the log, though too young to have aged out.
    return oldest is not None and now - watermark.delivered_at < kept_for - DAY


async def _read_log(
    context: JobContext, watermark: Watermark | None
) -> tuple[list[DeliveryAttempt], float | None, LogCaughtUp]:
    """The attempts to fetch, oldest first; the oldest date read; what holds once they are in."""
    missing: dict[str, DeliveryAttempt] = {}
    unchecked: dict[str, DeliveryAttempt] = {}
    oldest = newest = None

    async def check() -> None:
        known = await context.store.scan(deliveries.recorded, list(unchecked))
        pruned_before = await context.store.read(operations.pruned_before)
        for guid, attempt in unchecked.items():
            if guid not in known and not was_pruned(watermark, pruned_before, attempt.at):
                # Of several attempts the earliest, which comes later in the log, gives the order.
                missing.pop(guid, None)
                missing[guid] = attempt
        unchecked.clear()

    look_back, too_old_in_a_row = _LookBack(watermark, context.clock()), 0
    async with aclosing(
        context.github.app.each("/app/hook/deliveries", DeliveryAttempt)
    ) as attempts:
        async for attempt in attempts:
            oldest, newest = min(oldest or attempt.at, attempt.at), max(newest or 0, attempt.at)
            too_old_in_a_row = 0 if look_back.includes(attempt.at) else too_old_in_a_row + 1
            if too_old_in_a_row == OUT_OF_ORDER_ATTEMPTS:
                break
            # Its status says nothing: another receiver may be the one that answered.
            if attempt.event in PAYLOAD_TYPES and not too_old_in_a_row:
                unchecked.pop(attempt.guid.lower(), None)
                unchecked[attempt.guid.lower()] = attempt
            if len(unchecked) == 100:
                await check()
    await check()
    return [*reversed(missing.values())], oldest, LogCaughtUp(newest, look_back.complete_before)


class _LookBack:
    """How far back one pass reads, given the date of each attempt, newest first."""

    def __init__(self, watermark: Watermark | None, now: float) -> None:
        self._watermark = watermark
        self._attempts_left = FURTHER_ATTEMPTS if watermark else FIRST_LOOK_ATTEMPTS
        self.complete_before = now - LATEST_APPEARANCE_SECONDS

    def includes(self, date: float) -> bool:
        self.complete_before = max(self.complete_before, date - LATEST_APPEARANCE_SECONDS)
        if (watermark := self._watermark) is None:
            self._attempts_left -= 1
            return self._attempts_left >= 0
        if date >= watermark.delivered_at - OVERLAP_SECONDS:
            return True
        if date < watermark.complete_before:
            return False
        self._attempts_left -= 1
        is_full_look_due = self.complete_before > watermark.complete_before + FULL_LOOK_BACK_SECONDS
        if self._attempts_left >= 0 or is_full_look_due:
            return True
        self.complete_before = watermark.complete_before
        return False


async def _fetch_in_order(
    fetches: Iterable[Awaitable[Received | None]],
) -> tuple[list[Received | None], BaseException | None]:
    """The payloads up to the first that failed, and that failure."""
    fetched: list[Received | None] = []
    for result in await asyncio.gather(*fetches, return_exceptions=True):
        if isinstance(result, BaseException):
            return fetched, result
        fetched.append(result)
    return fetched, None


async def _fetch(context: JobContext, attempt: DeliveryAttempt, *, insist: bool) -> Received | None:
    """None if GitHub can no longer give the payload. With `insist`, a failure is raised."""
    try:
        call = context.github.app.get(f"/app/hook/deliveries/{attempt.id}", _Detail)
        detail = await unless_refused(call, "not_found")
    except GitHubError as failure:
        if isinstance(failure, Wait) or (insist and not isinstance(failure, UnexpectedShape)):
            raise
        return None
    if detail is None or detail.request.payload is None:
        return None
    body = msgspec.json.encode(detail.request.payload)
    received = interpret(
        arrival(attempt.guid, attempt.event, "delivery_log", context.clock()), body
    )
    received.sent_at = BEFORE_ALL_NEWS if attempt.redelivery else attempt.at
    return received


async def _reread_subjects(context: JobContext, attempts: list[DeliveryAttempt]) -> None:
    for attempt in {(each.installation_id, each.repository_id): each for each in attempts}.values():
        delivery = arrival(attempt.guid, attempt.event, "delivery_log", context.clock())
        delivery.installation_id = attempt.installation_id
        delivery.repository_id = attempt.repository_id
        await context.add_facts(APP, *look_again(delivery, b"").facts)


async def _report_loss(context: JobContext) -> None:
    log.warning("deliveries are gone from GitHub's log; starting a full sweep")
    await context.add_facts(APP, DeliveriesLost())
