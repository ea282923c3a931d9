"""`beacon suppressions`."""

import click

from beacon.cli.common import (
    configured,
    json_option,
    limit_option,
    show,
)
from beacon.suppression import Cause, Suppression

_address = click.argument("address")
_channel = click.option("--channel", help="Default: told from the address.")
_CAUSES = click.Choice([cause.value for cause in Cause], case_sensitive=False)


@click.group()
def suppressions() -> None:
    """Addresses that get nothing more."""


@suppressions.command()
@_address
@_channel
@click.option("--cause", type=_CAUSES, default=Cause.MANUAL.value, show_default=True)
def add(address: str, channel: str | None, cause: str) -> None:
    """Stop sending to an address."""
    click.echo(
        "Suppressed." if configured().suppressions.add(address, channel, cause) else "Already suppressed."
    )


@suppressions.command()
@_address
@_channel
@click.option("--cause", type=_CAUSES, help="Default: all.")
def remove(address: str, channel: str | None, cause: str | None) -> None:
    """Send to an address again."""
    click.echo("Removed." if configured().suppressions.remove(address, channel, cause) else "Not suppressed.")


@suppressions.command()
@_address
@_channel
@json_option
def lookup(address: str, channel: str | None, as_json: bool) -> None:
    """Show why an address is suppressed."""
    found = configured().suppressions.lookup(address, channel)
    _show(found, as_json, "Not suppressed.")


@suppressions.command("list")
@limit_option(100)
@json_option
def list_suppressions(limit: int, as_json: bool) -> None:
    """List the latest. Addresses are kept only as hashes, so none is shown."""
    _show(configured().admin.suppressions(limit), as_json, "No suppressions.")


def _show(found: list[Suppression], as_json: bool, empty: str) -> None:
    rows = ((each.channel, each.cause, each.created_at) for each in found)
    show(found, as_json, ("Channel", "Cause", "Since"), rows, empty)
