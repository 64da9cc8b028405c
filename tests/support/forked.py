"""Commands in a process of their own, forked from one that has already done the imports.

Importing takes a second, which a hundred commands would add to the suite. `serve`, and all of the
story and packaging tests, run the installed command itself.
"""

import asyncio
import multiprocessing
import os
import tempfile
from pathlib import Path

from fixtures.process import Deployment, Result
from hookstate.cli import main

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["hookstate.server.app", "alembic.command", "hookstate.doctor.examination", __name__]
)


class ForkedDeployment(Deployment):
    async def run(self, *arguments, **changes):
        with tempfile.TemporaryDirectory() as folder:
            outputs = Path(folder, "out"), Path(folder, "err")
            given = [*map(str, arguments)], self.environment(**changes), self.folder, outputs
            process = _processes.Process(target=_command, args=given, daemon=True)
            await asyncio.to_thread(process.start)
            await asyncio.to_thread(process.join)
            return Result(process.exitcode, *(output.read_text() for output in outputs))


def _command(arguments, environment, folder, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, output in enumerate(outputs, start=1):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), descriptor)
    main(arguments, prog_name="hookstate")
