"""Everything that commands print. Names chosen by strangers must not steer the terminal."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click
lazy import msgspec
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table

_UNSAFE = re.compile(
    "["
    r"\x00-\x1f\x7f-\x9f"  # C0, DEL and C1
    r"\u2028\u2029"  # line and paragraph separators
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # marks that reorder text
    r"\ud800-\udfff"  # lone surrogates, which no encoding can write
    "]"
)

# Where a spreadsheet would begin a formula. In many countries it also splits cells at `;`.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What it would turn into a number, a date or a truth value, such as a branch named 1.10 or may-24.
_LIKE_A_VALUE = re.compile(
    rf"\.?\d[\d.,:/%e +-]*|{_MONTH}[ /-]?\d[\d, /-]*|\d+[ /-]?{_MONTH}[\d /-]*|true|false",
    re.IGNORECASE,
)


def harmless(text: str) -> str:
    """`text` on one line, with each control character spelt out as an escape."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "") -> None:
    """Print one line of a command's result."""
    click.echo(harmless(text))


def note(text: str) -> None:
    """Print one line that is no part of the result, to standard error."""
    click.echo(harmless(text), err=True)


def to_json(value: object, indent: int | None = None) -> str:
    # msgspec's own encoder writes C1 and reordering characters raw; json escapes them.
    return json.dumps(msgspec.to_builtins(value), indent=indent)


def print_json(value: object) -> None:
    click.echo(to_json(value, indent=2))


def print_csv(rows: Iterable[Sequence[object]]) -> None:
    csv.writer(sys.stdout).writerows(map(_csv_cell, row) for row in rows)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """Print `rows` in full, or the sentence `empty` when there are none."""
    cells = [[_cell(value) for value in row] for row in rows]
    if not cells:
        say(empty)
    elif sys.stdout.isatty():
        _print_for_people(columns, cells)
    else:
        _print_for_pipes([columns, *cells])


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, datetime):
        in_utc = value.astimezone(UTC) if value.tzinfo else value
        return f"{in_utc:%Y-%m-%dT%H:%M:%SZ}"
    return harmless(str(value))


def _csv_cell(value: object) -> str:
    """A leading apostrophe makes a spreadsheet take a cell for text."""
    if not isinstance(value, str):
        return "" if value is None else _cell(value)
    text = harmless(value)
    return f"'{text}" if _LIKE_A_VALUE.fullmatch(text) else _FORMULA_START.sub("'", text)


def _print_for_people(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def _print_for_pipes(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo(
        "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    )
