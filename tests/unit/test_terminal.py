"""What reaches a terminal or a log, when the text came from a stranger."""

import csv
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import msgspec
import pytest

from hookstate.terminal import harmless, note, print_csv, print_json, print_table, say

HOSTILE = "a\x1b[2J\r\n\x7f\x9b\u2028\u202e\ud800z"


def is_printable(output):
    return output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("fix/naïve-修正-🎉", "fix/naïve-修正-🎉", id="ordinary-text"),
        pytest.param("\x1b[2J\x00", r"\x1b[2J\x00", id="c0"),
        pytest.param("a\r\n\tb", r"a\r\n\tb", id="line-ends"),
        pytest.param("\x7f\x9b", r"\x7f\x9b", id="del-and-c1"),
        pytest.param("\u2028\u2029", r"\u2028\u2029", id="separators"),
        pytest.param("\u202e\u2066", r"\u202e\u2066", id="reordering"),
        pytest.param("\ud800", r"\ud800", id="lone-surrogate"),
    ],
)
def test_harmless(text, expected):
    assert harmless(text) == expected


def test_results_and_notes_go_to_different_streams(capsys):
    say("out\x1b")
    note("err\x1b")
    assert capsys.readouterr() == ("out\\x1b\n", "err\\x1b\n")


def test_json_is_safe_to_print_and_loses_nothing(capsys):
    class Move(msgspec.Struct, rename="camel"):
        head_ref: str
        at: datetime

    print_json([Move(HOSTILE, datetime(2026, 1, 2, tzinfo=UTC))])
    output = capsys.readouterr().out
    assert is_printable(output)
    assert json.loads(output) == [{"headRef": HOSTILE, "at": "2026-01-02T00:00:00Z"}]


def test_a_piped_table_is_plain_and_aligned(capsys):
    at = datetime(2026, 1, 2, 5, 0, 0, 999, tzinfo=timezone(timedelta(hours=2)))
    print_table(["Branch", "At", "N"], iter([("a\nb", at, 0), ("long-name", None, 12)]), empty="")
    assert capsys.readouterr().out.splitlines() == [
        "Branch     At                    N",
        "a\\nb       2026-01-02T03:00:00Z  0",
        "long-name  -                     12",
    ]


def test_a_piped_table_cuts_nothing(capsys):
    print_table(["Name"], [["x" * 300]] * 10_000, empty="")
    assert capsys.readouterr().out.splitlines()[1:] == ["x" * 300] * 10_000


def test_an_empty_table_says_so(capsys):
    print_table(["Name"], iter([]), empty="No conflicts.")
    assert capsys.readouterr().out == "No conflicts.\n"


def test_a_table_on_a_terminal_reads_no_markup():
    script = (
        "from hookstate.terminal import print_table;"
        r"print_table(['Branch'], [['[/red]:smile:\x1b[2J']], empty='')"
    )
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # how Linux reports the end of a terminal's output
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert rb"[/red]:smile:\x1b[2J" in shown
    assert "─" in shown.decode()


LOGGING = """
import logging, pathlib, sys, structlog
from hookstate.logs import configure_logging
from hookstate.settings import Settings

configure_logging(Settings(data_dir=pathlib.Path(), log_format=sys.argv[1]))
hostile = HOSTILE

def fail():
    secret = "hunter" + "2"
    raise ValueError(hostile)

log = structlog.get_logger()
log.debug("too quiet")
logging.getLogger("apscheduler").info("too quiet")
log.info(hostile, branch=hostile, nested={"names": [hostile]})
try:
    fail()
except ValueError:
    log.exception("ours")
    logging.getLogger("aiohttp.server").exception("theirs %s", hostile)
""".replace("HOSTILE", ascii(HOSTILE))


def logged(log_format):
    done = subprocess.run([sys.executable, "-c", LOGGING, log_format], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
    return done.stderr.decode()


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_logs_are_harmless_and_show_no_locals(log_format):
    output = logged(log_format)
    assert is_printable(output)
    assert output.count("Traceback") == 2
    assert "hunter2" not in output
    assert len([line for line in output.splitlines() if not line.startswith(" ")]) == 3


def test_json_logs_keep_values_exactly():
    first, ours, theirs = map(json.loads, logged("json").splitlines())
    assert (first["branch"], first["level"]) == (HOSTILE, "info")
    assert (ours["event"], theirs["logger"]) == ("ours", "aiohttp.server")


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("acme/web", "acme/web"),
        ("=1+1", "'=1+1"),
        ("  @SUM(A1)", "'  @SUM(A1)"),
        ("-fix", "'-fix"),
        ("a;+1", "a;'+1"),
        ("\t=1", r"\t=1"),
        ("1.10", "'1.10"),
        ("2027-01", "'2027-01"),
        ("may-24", "'may-24"),
        ("3-March", "'3-March"),
        ("true", "'true"),
        ("marketing", "marketing"),
        ('a,"b"\n', r'a,"b"\n'),
        (42, "42"),
        (None, ""),
    ],
)
def test_text_stays_text_in_a_spreadsheet(capsys, value, cell):
    print_csv([("first", value)])

    assert list(csv.reader(capsys.readouterr().out.splitlines())) == [["first", cell]]
