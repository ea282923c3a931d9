"""`beacon broadcast` and `cancel`."""

import click

from beacon.cli.common import configured, json_option, print_json, print_table


@click.group()
def broadcast() -> None:
    """Broadcasts: one notification for many users."""


@broadcast.command()
@click.argument("key")
@json_option
def progress(key: str, as_json: bool) -> None:
    """Show how far one has got. Exits with 1 if the key is unknown."""
    found = configured().broadcast_progress(key)
    if found is None:
        raise click.ClickException(f"no broadcast has the key {key!r}")
    if as_json:
        print_json(found)
        return
    click.echo(f"{found.key}: {found.status}" + (f" ({found.reason})" if found.reason else ""))
    click.echo(f"Users so far: {found.users}, with {found.waiting} waiting to be looked up.")
    print_table(("Status", "Deliveries"), sorted(found.deliveries.items()), empty="No deliveries.")


@click.command()
@click.argument("key")
def cancel(key: str) -> None:
    """Stop what has not gone of a notification or broadcast. Exits with 1 if the key is unknown."""
    beacon = configured()
    if beacon.status(key) is None:
        raise click.ClickException(f"no notification has the key {key!r}")
    with beacon.database.transaction() as transaction:
        beacon.cancel(transaction.connection, key)
    click.echo(f"{key}: whatever has not gone yet is cancelled.")
