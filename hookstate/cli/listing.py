"""Printing a list of any length. JSON and CSV are written as it is read, a batch at a time."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import click

from hookstate.terminal import print_csv, print_table, to_json

BATCH = 1000

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets.")


class Choices(click.Choice[str]):
    """Several choices in one value, with commas between as in the API."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        choose = super().convert
        return [choose(each.strip(), param, ctx) for each in value.split(",")]


def choices_option[Command: Callable[..., Any]](
    name: str, destination: str, choices: Sequence[str], help: str
) -> Callable[[Command], Command]:
    return click.option(
        name,
        destination,
        type=Choices(choices, case_sensitive=False),
        multiple=True,
        callback=lambda _context, _option, values: [each for group in values for each in group],
        metavar=f"{name.removeprefix('--').upper()},…",
        help=help,
    )


async def print_list[T](
    batches: AsyncIterator[Sequence[T]],
    as_json: bool,
    as_csv: bool,
    view: Callable[[T], object],
    columns: Sequence[str],
    row: Callable[[T], Sequence[object]],
    *,
    empty: str,
) -> None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    if as_json:
        separator = "\n"
        click.echo('{"data": [', nl=False)
        async for batch in batches:
            if batch:
                click.echo(separator + ",\n".join(to_json(view(each)) for each in batch), nl=False)
                separator = ",\n"
        click.echo("\n]}")
    elif as_csv:
        print_csv([columns])
        async for batch in batches:
            print_csv(map(row, batch))
    else:
        print_table(columns, [row(each) async for batch in batches for each in batch], empty=empty)
