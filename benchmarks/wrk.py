"""Load from wrk, on loopback."""

import asyncio
import math
import os
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.tape import Tape

CONNECTIONS = 64
SCRIPTS = Path(__file__).with_name("lua")
LONGEST_ANSWER_SECONDS = 10  # as long as GitHub waits
# Deliveries prepared for each second of load. A server that outruns this is an error, not a wrap.
FASTEST_RATE = 15_000


class Load(NamedTuple):
    rate: float
    p99: float


def typical(rounds: Sequence[Load]) -> Load:
    return Load(median(each.rate for each in rounds), median(each.p99 for each in rounds))


class Player:
    """Plays a tape to one address, each time from where it stopped."""

    def __init__(self, tape: Tape, url: str) -> None:
        self.tape, self._url = tape, url
        self.sent = self.acknowledged = 0

    def prepare(self, seconds: float) -> None:
        self.tape.extend_to(self.sent + math.ceil(seconds * FASTEST_RATE))
        # Or the tape would go to disk during the load, in the way of the server's own syncs.
        os.sync()

    async def play(
        self,
        seconds: float,
        *,
        keep_alive: bool = True,
        connections: int = CONNECTIONS,
        on_progress: Callable[[float, int], None] | None = None,
    ) -> Load:
        """`on_progress` is told the seconds gone, and how far along the tape wrk is."""
        if len(self.tape.guids) < self.sent + seconds * FASTEST_RATE:
            self.prepare(seconds)
        tape, connection = self.tape, "keep-alive" if keep_alive else "close"
        arguments = (tape.templates, tape.lines, tape.offsets[self.sent], seconds, connection)
        limit = seconds + LONGEST_ANSWER_SECONDS
        async with _wrk("play.lua", self._url, limit, arguments, connections) as process:
            assert process.stdout
            async for line in process.stdout:
                match line.decode().split():
                    case ["progress", elapsed, sent, *_] if on_progress:
                        on_progress(float(elapsed), self.sent + int(sent))
                    case ["finished", _, _, _, "true"]:
                        raise RuntimeError("the server outran the tape; raise FASTEST_RATE")
                    case ["finished", elapsed, sent, accepted, _]:
                        break
            else:
                raise RuntimeError(f"{self._url} left deliveries unanswered")
            process.send_signal(signal.SIGINT)
            microseconds = int((await process.stdout.read()).split()[-1])
        self.sent += int(sent)
        self.acknowledged += int(accepted)
        if accepted == "0":
            raise RuntimeError(f"{self._url} refused every delivery")
        return Load(int(accepted) / float(elapsed), microseconds / 1e6)


async def get_each(url: str, paths: Path, key: str, seconds: float) -> Load:
    """Goes round the paths in a file. Every answer must be a success."""
    async with _wrk("get.lua", url, seconds, (paths, key), CONNECTIONS) as process:
        output, _ = await process.communicate()
    requests, microseconds, p99, failed = map(int, output.split()[-4:])
    if failed:
        raise RuntimeError(f"{failed} of {requests} reads failed")
    return Load(requests / microseconds * 1e6, p99 / 1e6)


@asynccontextmanager
async def _wrk(
    script: str, url: str, seconds: float, arguments: Sequence[object], connections: int
) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(
        "wrk",
        "--threads=1",
        f"--connections={connections}",
        f"--duration={math.ceil(seconds)}s",
        f"--timeout={LONGEST_ANSWER_SECONDS}s",
        f"--script={SCRIPTS / script}",
        url,
        "--",
        *map(str, arguments),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        yield process
    except BaseException:
        if process.returncode is None:
            process.kill()
        raise
    finally:
        await process.wait()
