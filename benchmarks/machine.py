"""Which core does what, and what a process has used."""

import os
import platform
import re
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, LOAD_CORE = CORES[0], CORES[-1]
MOST_MEGABYTES = 170
ON_SERVER_CORE = ("taskset", "--cpu-list", str(SERVER_CORE))


def prepare() -> None:
    """From here on, this process and all that it starts unpinned keep off the server's core."""
    require("wrk", "taskset")
    if len(CORES) < 2:
        raise SystemExit("The benchmarks need two cores: one for the server, one for the load.")
    os.sched_setaffinity(0, {LOAD_CORE})
    # Each waiting long poll is an open socket at both ends.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise SystemExit(f"Install {' and '.join(missing)} first.")


def description() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    # On tmpfs a sync is free, so the reader must be told where the databases were.
    df = subprocess.check_output(["df", "--output=fstype", tempfile.gettempdir()], text=True)
    return (
        f"{len(CORES)} cores of {model[1] if model else platform.machine()}, "
        f"databases on {df.split()[-1]}, Python {platform.python_version()}. "
        "Servers run on one core; wrk, the simulated GitHub and commands on another."
    )


def peak_megabytes(pid: int) -> float:
    """The most resident memory that the process has had, as the kernel recorded it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
