"""`make demo` tells its four stories from what the server really answers."""

import subprocess
import sys
from pathlib import Path


def test_the_demo_runs_to_its_end():
    demo = subprocess.run(
        [sys.executable, "-m", "fixtures.demo"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert (demo.returncode, demo.stderr) == (0, "")
    rest = demo.stdout
    for answer in (
        "disputed",
        "0 triggers",
        "live: acme/web#1",
        "in docs/login.md, login/session.py",
        "200 a build may start",
        "409 conflict_not_live: head_moved",
        "409 repository_permissions_pending",
        "200 pass",
        "pass: pull request required",
        "warn: pull request not_required",
    ):
        assert answer in rest
        rest = rest.partition(answer)[2]
