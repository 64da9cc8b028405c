"""`hookstate doctor`."""

import gc
from typing import TYPE_CHECKING

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import print_json, say
from store.errors import StoreError

if TYPE_CHECKING:
    from hookstate.doctor.checks import Diagnosis


@click.command()
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@json_option
def doctor(strict: bool, as_json: bool) -> None:
    """Check hookstate's set-up, then each repository. Exits 1 on failures.

    Changes nothing on GitHub, and needs no server.
    """
    from hookstate.doctor.checks import broken_database
    from hookstate.doctor.examination import examine

    # Else the collector walks all that was imported again and again while reports pile up.
    gc.freeze()

    @with_store
    async def examine_and_report(opened: Opened) -> None:
        _report(await examine(opened.settings, opened.store), strict, as_json)

    try:
        examine_and_report()
    except StoreError as error:
        _report(broken_database(error), strict, as_json)


def _report(diagnosis: "Diagnosis", strict: bool, as_json: bool) -> None:
    from hookstate.doctor.text import lines

    if as_json:
        print_json({"data": {"status": diagnosis.status, "checks": diagnosis.checks}})
    else:
        for line in lines(diagnosis):
            say(line)
    if diagnosis.status == "fail" or (strict and diagnosis.status == "warn"):
        raise click.exceptions.Exit(1)
