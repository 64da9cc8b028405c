"""Ingest into a store that already holds a long history."""

from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks import seeding, stored, traffic
from benchmarks.report import Row, duration
from benchmarks.rounds import in_turns, warm_up
from benchmarks.service import serving, sqlite_file
from benchmarks.sizes import Sizes
from benchmarks.tape import Tape
from benchmarks.wrk import Player


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    github = traffic.busy_world(sizes.busy_repositories)
    # The history is of the same pull requests, so new rows land all over its indexes.
    async with seeding.seeder(sqlite_file(folder / "full"), github) as seeder:
        seeder.state()
        seeder.history(events=sizes.stored_deliveries, deliveries=sizes.stored_deliveries)
    tape = Tape(folder / "tape", traffic.head_moves(list(github.repositories.values())))
    async with serving(folder / "empty") as empty, serving(folder / "full") as full:
        gigabytes = stored.size_in_bytes(full.database) / 1e9
        moves = stored.moves_announced(after_event=int(await full.feed_head()))
        players = [Player(tape, each.server.webhook_url) for each in (empty, full)]
        await warm_up(sizes, players)
        without, with_history = await in_turns(sizes, *(player.play for player in players))
        audit = stored.audit(full.database, players[1:], moves)

    share = with_history.rate / without.rate
    yield Row(
        f"Ingest with {sizes.stored_deliveries:,} deliveries, events and head moves stored "
        f"({gigabytes:.1f} GB)",
        "80% of the empty rate",
        f"{share:.0%}: {with_history.rate:,.0f}/s against {without.rate:,.0f}/s; "
        f"p99 {duration(with_history.p99)}",
        share >= 0.8,
    )
    yield stored.audit_row("With that history", {"hookstate": audit})
