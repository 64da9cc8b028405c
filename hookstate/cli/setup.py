"""`hookstate setup`."""

lazy import secrets

import click

lazy from hookstate.settings import load_settings
lazy from hookstate.setup.manifest import (
    NO_ADDRESS,
    Plan,
    checked_organization,
    checked_webhook_url,
)
lazy from hookstate.setup.wizard import permissions_to_require, run_setup


@click.command()
@click.option("--org", metavar="LOGIN", help="Organization to own the App.  [default: you]")
@click.option("--name", metavar="NAME", help="The App's name, which must be unique on GitHub.")
@click.option(
    "--webhook-url",
    metavar="URL",
    help="Where GitHub reaches hookstate. Without it, hookstate follows GitHub's delivery log.",
)
@click.option("--for-builds", is_flag=True, help="Also ask for the permissions that builds need.")
@click.option(
    "--administration",
    is_flag=True,
    help="Also ask for Administration read: protection events and classic protection's details.",
)
@click.option("--public", is_flag=True, help="Let accounts other than its owner install the App.")
@click.option("--no-browser", is_flag=True, help="Print the page's address without opening it.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="Loopback port of the page.  [default: any free one]",
)
@click.option("--force", is_flag=True, help="Register an App although one is already set up.")
def setup(
    *,
    org: str | None,
    name: str | None,
    webhook_url: str | None,
    for_builds: bool,
    administration: bool,
    public: bool,
    no_browser: bool,
    port: int,
    force: bool,
) -> None:
    """Register a GitHub App and store its credentials.

    For ghe.com or Enterprise Server, set HOOKSTATE_GITHUB_API_URL first. An existing App needs no
    setup: set HOOKSTATE_APP_ID, HOOKSTATE_PRIVATE_KEY_FILE and HOOKSTATE_WEBHOOK_SECRET.
    """
    settings = load_settings()
    api_url = settings.github_api_url
    plan = Plan(
        api_url=api_url,
        organization=None if org is None else checked_organization(org),
        name=name or f"hookstate-{secrets.token_hex(3)}",
        webhook_url=checked_webhook_url(webhook_url, api_url) if webhook_url else NO_ADDRESS,
        required_permissions=permissions_to_require(settings, for_builds=for_builds),
        administration=administration,
        public=public,
    )
    run_setup(settings, plan, port=port, browser=not no_browser, force=force)
