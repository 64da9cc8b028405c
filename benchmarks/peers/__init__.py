"""The receivers that hookstate is compared with, and how to start them."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks import machine
from benchmarks.report import progress
from benchmarks.service import until
from benchmarks.tape import SECRET
from fixtures.github import GitHub

HERE = Path(__file__).parent
HOST, WEBHOOK_PATH = "127.0.0.1", "/webhooks/github"

PROBOT_IDLE = ("node", HERE / "probot_idle.js")
PROBOT_SQLITE = ("node", HERE / "probot_sqlite.js")
GIDGETHUB = (sys.executable, HERE / "gidgethub_sqlmodel.py")
LOGGING = "hookstate and Probot log JSON at `info`, gidgethub nothing"


class Peer(NamedTuple):
    webhook_url: str
    pid: int
    database: Path


def install() -> None:
    machine.require("node", "npm")
    if subprocess.run(["npm", "ls"], cwd=HERE, capture_output=True).returncode == 0:
        return
    progress("Installing Probot and better-sqlite3…")
    command = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund"]
    subprocess.run(command, cwd=HERE, stdout=sys.stderr, check=True)


@asynccontextmanager
async def running(folder: Path, command: tuple[str, Path], github: GitHub) -> AsyncIterator[Peer]:
    """`github` lends its App's credentials, which Probot will not start without."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    database, log = (folder / f"{command[1].stem}.{suffix}" for suffix in ("db", "log"))
    environment = {
        "PATH": os.environ["PATH"],
        "NODE_ENV": "production",
        "LOG_LEVEL": "info",
        "LOG_FORMAT": "json",
        "HOST": HOST,
        "PORT": str(port),
        "WEBHOOK_PATH": WEBHOOK_PATH,
        "WEBHOOK_SECRET": SECRET,
        "APP_ID": str(github.app_id),
        "PRIVATE_KEY": github.private_key,
        "DATABASE": str(database),
    }
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *machine.ON_SERVER_CORE,
            *command,
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        )

    async def is_listening() -> bool:
        if process.returncode is not None:
            raise RuntimeError(f"{command[1].name} did not start: {log.read_text()[-2000:]}")
        with suppress(ConnectionError), socket.create_connection((HOST, port)):
            return True
        return False

    try:
        await until(is_listening)
        yield Peer(f"http://{HOST}:{port}{WEBHOOK_PATH}", process.pid, database)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
