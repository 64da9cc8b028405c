"""Fills a SQLite store in bulk with what hookstate would have learned of a simulated GitHub."""

import os
import random
import sqlite3
import time
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import traffic
from fixtures.github import GitHub
from fixtures.github import Pull as SimulatedPull
from store import payloads
from store.database import open_store
from store.db.records import LAYOUTS
from store.db.sqlite import SqliteSession
from store.tables.deliveries import Bundle, Delivery
from store.tables.feed import Event
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection
from store.tables.pulls import Belief, Branch, HeadMove, Merge, Pull, Trigger
from store.tables.queue import Run, SweepState
from store.views.protection import protection_view
from store.views.pulls import pull_view, trigger_view
from store.vocabulary import DAY, DEFAULT_FACTORY, JOB_NAMES, EventType

# Inside the default retention, so that the server prunes none of it.
HISTORY_SECONDS = 25 * DAY
BATCH = 10_000
AUTHOR = "someone"


@asynccontextmanager
async def seeder(file: Path, github: GitHub) -> AsyncIterator[Seeder]:
    file.parent.mkdir(parents=True, mode=0o700)
    async with open_store(file):
        pass
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -600000"
        )
        session = SqliteSession(connection)
        session.begin_write()
        yield Seeder(session, github)
        session.commit()
    # Or the kernel would still be writing it out during the measurement.
    os.sync()


class Seeder:
    def __init__(self, session: SqliteSession, github: GitHub) -> None:
        self._session, self._github = session, github
        self._now, self._chance = time.time(), random.Random(0)
        self._pulls = [
            pull for each in github.repositories.values() for pull in each.pulls.values()
        ]
        self._stored = {pull: self._pull(pull) for pull in self._pulls}
        self._data = cache(self._event_data)
        self._packed = cache(lambda body: payloads.pack([body]))
        self._moves = self._bundles = 0

    def state(self) -> None:
        """Installations, repositories and pull requests, as if every sweep had just ended."""
        github, now = self._github, self._now
        self._put(
            Installation(
                id=each.id,
                account_id=each.account_id,
                account=each.login,
                permissions=each.permissions,
                settings_url=f"{github.url}/settings/installations/{each.id}",
                checked_at=now,
            )
            for each in github.installations.values()
        )
        self._put(
            Repository(
                id=each.id,
                node_id=each.node_id,
                name=each.full_name,
                name_key=each.full_name.lower(),
                owner_id=each.account.id,
                installation_id=each.account.installation.id,
                default_branch=each.default_branch,
            )
            for each in github.repositories.values()
        )
        self._put(
            Protection(
                repository_id=each.id,
                pull_request="required" if each.classic else "not_required",
                reason="classic" if each.classic else "no_rule",
                required_approvals=1 if each.classic else None,
                open_environments=[],
                checked_at=now,
                app_can_bypass=False if each.classic else None,
                confirmed_at=now,
            )
            for each in github.repositories.values()
        )
        self._put(
            Branch(repository_id=each.id, name=each.default_branch)
            for each in github.repositories.values()
        )
        self._put(self._stored.values())
        self._put(
            SweepState(name=job, started_at=now, finished_at=now, succeeded_at=now)
            for job in JOB_NAMES
        )

    def triggers(self, count: int) -> None:
        """A live one for each conflicting pull request; the rest, older, have ended."""
        live = [pull for pull in self._pulls if pull.conflicting]
        self._chance.shuffle(live)
        ended = self._chance.choices(self._pulls, k=count - len(live))
        found = [
            self._trigger(pull, n, self._time(n, count)) for n, pull in enumerate(ended + live)
        ]
        for trigger in found[: len(ended)]:
            _end(trigger)
        for pull, trigger in zip(live, found[len(ended) :], strict=True):
            self._stored[pull].trigger_id = trigger.id
        self._put(found)
        self._put(self._stored[pull] for pull in live)
        self._advance("serial", count)

    def runs(self, count: int) -> None:
        self._put(
            Run(
                id=str(uuid.uuid4()),
                serial=n + 1,
                job=JOB_NAMES[n % len(JOB_NAMES)],
                factory=DEFAULT_FACTORY,
                installation_id=None,
                repository=None,
                created_at=self._time(n, count),
                finished_at=self._time(n, count),
                status="succeeded",
            )
            for n in range(count)
        )
        self._advance("serial", count)

    def history(
        self, events: int, deliveries: int, types: dict[EventType, float] | None = None
    ) -> None:
        """The last `deliveries` events each have a delivery and a head move.

        `types` weighs the events' types, which may be of pull requests, conflicts or protection.
        """
        types = types or {"pull_request.head_moved": 1}
        some = list(self._github.repositories.values())[:10]
        bodies = [each.body() for each in islice(traffic.head_moves(some), 100)]
        [[head]] = self._session.run("SELECT last_event FROM ledger", {})
        undelivered_through = head + events - deliveries
        for start in range(0, events, BATCH):
            numbers = range(start, min(start + BATCH, events))
            pulls = self._chance.choices(self._pulls, k=len(numbers))
            kinds = self._chance.choices(list(types), list(types.values()), k=len(numbers))
            batch = [
                (pull, self._event(pull, head + n + 1, kind, self._time(n, events)))
                for n, pull, kind in zip(numbers, pulls, kinds, strict=True)
            ]
            self._put(event for _, event in batch)
            delivered = [(pull, event) for pull, event in batch if event.id > undelivered_through]
            self._deliveries([_delivery(*each) for each in delivered], bodies)
            self._put(self._move(pull, event.at) for pull, event in delivered)
        self._advance("last_event", events)
        self._advance("serial", deliveries)
        self._put(self._stored.values())

    def head_moves(self, pull: SimulatedPull, count: int) -> None:
        self._put(self._move(pull, self._time(n, count)) for n in range(count))
        self._advance("serial", count)
        self._put([self._stored[pull]])

    def _deliveries(self, deliveries: list[Delivery], bodies: list[bytes]) -> None:
        """Each in a bundle of its own, as they are outside a burst."""
        bundles = []
        for delivery in deliveries:
            self._bundles += 1
            body = self._chance.choice(bodies)
            delivery.bundle_id, delivery.payload_end = self._bundles, len(body)
            bundles.append(Bundle(self._bundles, delivery.received_at, self._packed(body)))
        self._put(deliveries)
        self._put(bundles)

    def _put(self, records: Iterable[Any]) -> None:
        if listed := list(records):
            layout = LAYOUTS[type(listed[0])]
            self._session.upsert(layout.table, list(map(layout.to_row, listed)))

    def _advance(self, counter: str, by: int) -> None:
        self._session.run(f"UPDATE ledger SET {counter} = {counter} + :by", {"by": by})

    def _time(self, n: int, of: int) -> float:
        return self._now - DAY - 60 - HISTORY_SECONDS * (1 - n / of)

    def _pull(self, pull: SimulatedPull) -> Pull:
        answer = "conflicting" if pull.conflicting else "mergeable"
        return Pull(
            repository_id=pull.repository.id,
            number=pull.number,
            node_id=pull.node_id,
            state="open",
            head_ref=pull.head_ref,
            head_sha=pull.head_sha,
            base_ref=pull.base_ref,
            base_sha=pull.base_sha,
            from_fork=False,
            draft=False,
            updated_at=pull.updated_at,
            mergeability=answer,
            belief=Belief(answer),
            merge=_proof(pull) if answer == "conflicting" else None,
            author=AUTHOR,
            checked_at=self._now,
        )

    def _trigger(self, pull: SimulatedPull, n: int, at: float) -> Trigger:
        return Trigger(
            id=str(uuid.uuid4()),
            serial=n + 1,
            repository_id=pull.repository.id,
            installation_id=pull.repository.account.installation.id,
            number=pull.number,
            head_ref=pull.head_ref,
            head_sha=pull.head_sha,
            base_ref=pull.base_ref,
            base_sha=pull.base_sha,
            from_fork=False,
            draft=False,
            detected_at=at,
            checked_at=at,
            merge=_proof(pull),
            author=AUTHOR,
        )

    def _event_data(self, pull: SimulatedPull, kind: EventType) -> str:
        name = pull.repository.full_name
        if kind.startswith("conflict."):
            trigger = self._trigger(pull, 0, self._now)
            if kind == "conflict.ended":
                _end(trigger)
            return msgspec.json.encode(trigger_view(trigger, name)).decode()
        if kind == "protection.changed":
            view = before = after = protection_view(Protection(pull.repository.id))
        else:
            view, before, after = pull_view(self._stored[pull], name), pull.base_sha, pull.head_sha
        change = {"before": before, "after": after}
        return msgspec.json.encode(msgspec.to_builtins(view) | change).decode()

    def _event(self, pull: SimulatedPull, id: int, kind: EventType, at: float) -> Event:
        repository = pull.repository
        return Event(
            id=id,
            type=kind,
            at=at,
            source="webhook",
            delivery_id=str(uuid.UUID(int=self._chance.getrandbits(128))),
            data=self._data(pull, kind),
            account_id=repository.account.id,
            installation_id=repository.account.installation.id,
            repository_id=repository.id,
            repository=repository.full_name,
        )

    def _move(self, pull: SimulatedPull, at: float) -> HeadMove:
        stored, self._moves = self._stored[pull], self._moves + 1
        earlier_id, stored.last_move_id = stored.last_move_id, self._moves
        return HeadMove(
            id=self._moves,
            earlier_id=earlier_id,
            repository_id=pull.repository.id,
            number=pull.number,
            at=at // 1,
            before=self._chance.randbytes(20).hex(),
            after=self._chance.randbytes(20).hex(),
            source="webhook",
            inferred=False,
        )


def _proof(pull: SimulatedPull) -> Merge:
    files = pull.conflicting_files or ["src/app.py"]
    return Merge(pull.head_sha, pull.base_sha, pull.base_sha, files, is_complete=True)


def _end(trigger: Trigger) -> None:
    trigger.ended_at, trigger.end_reason = trigger.detected_at + 60, "head_moved"


def _delivery(pull: SimulatedPull, event: Event) -> Delivery:
    return Delivery(
        id=event.delivery_id,
        event="pull_request",
        action="synchronize",
        received_at=event.at,
        route="webhook",
        status="applied",
        installation_id=event.installation_id,
        repository_id=event.repository_id,
        number=pull.number,
    )
