"""Following the App's delivery log, to apply the deliveries that never arrived."""

import asyncio
from collections.abc import Awaitable, Iterable
from contextlib import aclosing
from typing import Any

import msgspec
import structlog

from ingest.events import PAYLOAD_TYPES
from ingest.interpret import arrival, interpret
from ingest.recorder import record_group
from ingest.shapes import Ref
from reconcile.context import JobContext, unless_refused
from reconcile.github.failures import GitHubError, UnexpectedShape, Wait
from reconcile.jobs.installations import read_app
from store import deliveries
from store.deliveries import Received
from store.facts.reads import DeliveriesLost, LogFollowed, LogHeldUp
from store.queries import operations
from store.queue.work import APP
from store.scalars import Text, Time
from store.tables.queue import Watermark
from store.vocabulary import DAY

# An attempt is logged when it ends but dated when it began, so the log fills in behind its head.
OVERLAP_SECONDS = 60
# With no watermark yet, sweeps give the state; the log only adds recent history.
FIRST_LOOK_ATTEMPTS = 1000
FETCHED_AT_ONCE = 8
# A redelivery does not say when it was first sent, so it counts as older than all other news.
LONG_AGO = 1.0
# For this many passes, some minutes' worth, a payload that fails may hold up those after it.
PATIENT_PASSES = 10

log = structlog.get_logger()


class Attempt(Ref):
    guid: Text
    event: Text
    delivered_at: Time
    redelivery: bool = False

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
    watermark = (await context.store.read(operations.progress)).watermark
    missing, oldest, newest = await _missing_since(context, watermark)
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
            await context.add_facts(
                APP, LogFollowed(attempts[len(fetched) - 1].at, caught_up=False)
            )
        if failure:
            await context.add_facts(APP, LogHeldUp())
            raise failure
    await context.add_facts(APP, LogFollowed(newest, caught_up=True))


def is_worth_waiting_for(watermark: Watermark | None, delivered_at: float) -> bool:
    is_patient = watermark is None or watermark.passes_held_up < PATIENT_PASSES
    return is_patient and not was_given_up(watermark, delivered_at)


def was_given_up(watermark: Watermark | None, delivered_at: float) -> bool:
    """The overlap shows a lost delivery again and again. It is worth one full sweep only."""
    return bool(watermark and watermark.gap_found_at and delivered_at <= watermark.delivered_at)


def has_gap(watermark: Watermark, oldest: float | None, kept_for: float, now: float) -> bool:
    """Whether GitHub may have dropped deliveries from its log before we saw them."""
    if oldest is not None and oldest <= watermark.delivered_at:
        return False
    if now - watermark.caught_up_at > kept_for:
        return True
    # The last delivery applied is gone from the log, though too young to have aged out.
    return oldest is not None and now - watermark.delivered_at < kept_for - DAY


async def _missing_since(
    context: JobContext, watermark: Watermark | None
) -> tuple[list[Attempt], float | None, float]:
    """The attempts to fetch, oldest first, and the times of the oldest and newest one read."""
    missing: dict[str, Attempt] = {}
    unchecked: dict[str, Attempt] = {}
    oldest, newest, count = None, 0.0, 0

    async def check() -> None:
        known = await context.store.scan(deliveries.recorded, list(unchecked))
        for guid in [guid for guid in unchecked if guid not in known]:
            # Of several attempts the earliest, which comes later in the log, gives the order.
            missing.pop(guid, None)
            missing[guid] = unchecked[guid]
        unchecked.clear()

    async with aclosing(context.github.app.each("/app/hook/deliveries", Attempt)) as attempts:
        async for attempt in attempts:
            oldest, newest = min(oldest or attempt.at, attempt.at), max(newest, attempt.at)
            count += 1
            if watermark and attempt.at < watermark.delivered_at - OVERLAP_SECONDS:
                break
            # Its status says nothing: another receiver may be the one that answered.
            if attempt.event in PAYLOAD_TYPES:
                unchecked.pop(attempt.guid.lower(), None)
                unchecked[attempt.guid.lower()] = attempt
            if count % 100 == 0:
                await check()
            if watermark is None and count == FIRST_LOOK_ATTEMPTS:
                break
    await check()
    return list(reversed(missing.values())), oldest, newest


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


async def _fetch(context: JobContext, attempt: Attempt, *, insist: bool) -> Received | None:
    """None if GitHub can no longer give the payload."""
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
    received.sent_at = LONG_AGO if attempt.redelivery else attempt.at
    return received


async def _report_loss(context: JobContext) -> None:
    log.warning("deliveries are gone from GitHub's log; starting a full sweep")
    await context.add_facts(APP, DeliveriesLost())
