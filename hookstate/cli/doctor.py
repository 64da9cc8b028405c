"""`hookstate doctor`."""

import gc

import click

from hookstate.cli.common import Opened, json_option, with_store
from hookstate.terminal import print_json, say
from store.errors import StoreError
lazy from hookstate.doctor.checks import Diagnosis, broken_database
lazy from hookstate.doctor.examination import examine
lazy from hookstate.doctor.text import lines


@click.command()
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@json_option
def doctor(strict: bool, as_json: bool) -> None:
    """Check hookstate's set-up, then each repository. Exits 1 on failures.

    Changes nothing on GitHub, and needs no server.
    """

    @with_store
    async def examine_and_report(opened: Opened) -> None:
        # Else the collector walks all that was imported again and again while reports pile up.
        gc.freeze()
        _report(await examine(opened.settings, opened.store), strict, as_json)

    try:
        examine_and_report()
    except StoreError as error:
        _report(broken_database(error), strict, as_json)


def _report(diagnosis: Diagnosis, strict: bool, as_json: bool) -> None:
    if as_json:
        print_json({"data": {"status": diagnosis.status, "checks": diagnosis.checks}})
    else:
        for line in lines(diagnosis):
            say(line)
    if diagnosis.status == "fail" or (strict and diagnosis.status == "warn"):
        raise click.exceptions.Exit(1)
