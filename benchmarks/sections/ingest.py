"""Durable ingest, beside the peers."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import machine, peers, stored, traffic
from benchmarks.peers import Peer
from benchmarks.report import Row, duration
from benchmarks.rounds import in_turns, warm_up
from benchmarks.service import serving
from benchmarks.sizes import Sizes
from benchmarks.tape import Tape
from benchmarks.wrk import CONNECTIONS, Load, Player

OURS, IDLE, SQLITE = "hookstate", "Probot doing nothing", "Probot with SQLite"
GIDGETHUB = "gidgethub with SQLModel"
PEERS = {SQLITE: peers.PROBOT_SQLITE, IDLE: peers.PROBOT_IDLE, GIDGETHUB: peers.GIDGETHUB}
MOVES = {OURS: stored.moves_announced(), SQLITE: "head_moves", GIDGETHUB: "head_moves"}


async def measure(folder: Path, sizes: Sizes) -> AsyncIterator[Row]:
    peers.install()
    github = traffic.busy_world(sizes.busy_repositories)
    tape = Tape(folder / "tape", traffic.head_moves(list(github.repositories.values())))
    async with AsyncExitStack() as stack:
        server = (ours := await stack.enter_async_context(serving(folder))).server
        servers = {OURS: Peer(server.webhook_url, server.process.pid, Path(ours.database))}
        for name, command in PEERS.items():
            servers[name] = await stack.enter_async_context(peers.running(folder, command, github))
        players = {name: Player(tape, each.webhook_url) for name, each in servers.items()}
        await warm_up(sizes, players.values())
        # These margins are thin, so the rounds are twice as long as elsewhere.
        longer = sizes._replace(round_seconds=2 * sizes.round_seconds)

        async def contest(*others: str, **how: Any) -> dict[str, Load]:
            names = OURS, *others
            turns = (partial(players[name].play, **how) for name in names)
            return dict(zip(names, await in_turns(longer, *turns), strict=True))

        kept, fresh = await contest(*PEERS), await contest(SQLITE, keep_alive=False)
        memory = {name: machine.peak_megabytes(each.pid) for name, each in servers.items()}
        sent = {name: players[name].sent for name in MOVES}
        size = {name: stored.size_in_bytes(servers[name].database) for name in MOVES}
        alone = await contest(SQLITE, connections=1, keep_alive=False)
        grown = stored.size_in_bytes(ours.database) - size[OURS]
        audits = {
            name: stored.audit(servers[name].database, [players[name]], moves)
            for name, moves in MOVES.items()
        }

    disk = {name: size[name] / sent[name] / 1000 for name in MOVES}
    disk_alone = grown / (players[OURS].sent - sent[OURS]) / 1000
    yield Row(
        f"Durable ingest, {tape.mean_kilobytes:.0f} KB `pull_request` bodies that each move a "
        f"head, {CONNECTIONS} keep-alive connections, reconciling off ({peers.LOGGING})",
        f"3x {SQLITE}",
        _rates(kept, SQLITE, GIDGETHUB),
        kept[OURS].rate >= 3 * kept[SQLITE].rate,
    )
    yield Row(
        "The same", f"Level with {IDLE}", _rates(kept, IDLE), kept[OURS].rate >= kept[IDLE].rate
    )
    yield Row(
        "The same, p99",
        "Under 50 ms",
        "; ".join(f"{name} {duration(load.p99)}" for name, load in kept.items()),
        kept[OURS].p99 < 0.05,
    )
    yield Row(
        "The same, a new connection for each delivery",
        f"2x {SQLITE}",
        f"{_rates(fresh, SQLITE)}; our p99 {duration(fresh[OURS].p99)}",
        fresh[OURS].rate >= 2 * fresh[SQLITE].rate,
    )
    yield Row(
        "One delivery at a time, a new connection for each",
        f"1.25x {SQLITE}",
        _rates(alone, SQLITE),
        alone[OURS].rate >= 1.25 * alone[SQLITE].rate,
    )
    yield Row(
        "Disk per delivery, with its event, its head move and indexes",
        "Under 5 KB",
        "; ".join(f"{name} {size:.1f} KB" for name, size in disk.items()),
        disk[OURS] < 5,
    )
    yield Row("The same, one at a time", "Under 5 KB", f"{disk_alone:.1f} KB", disk_alone < 5)
    yield Row(
        "Peak memory under that load",
        f"Under {machine.MOST_MEGABYTES} MB",
        "; ".join(f"{name} {size:.0f} MB" for name, size in memory.items()),
        memory[OURS] < machine.MOST_MEGABYTES,
    )
    yield stored.audit_row("Ingest", audits)


def _rates(loads: dict[str, Load], *others: str) -> str:
    ours = loads[OURS].rate
    ratios = (f"{ours / loads[name].rate:.2f}x {name} ({loads[name].rate:,.0f})" for name in others)
    return f"{ours:,.0f}/s: {', '.join(ratios)}"
