"""`beacon forget`, `keys` and `grants`."""

import click

from beacon.cli.common import configured, json_option, print_json
from beacon.encryption import generate_key


@click.command()
@click.argument("user")
@json_option
def forget(user: str, as_json: bool) -> None:
    """Erase a user's notifications, inbox and subscriptions. Suppressions stay."""
    erased = configured().forget(user)
    if as_json:
        print_json(erased)
    else:
        click.echo(
            f"Erased. Notifications: {erased.notifications}, inbox entries: {erased.inbox_entries}, "
            f"subscriptions: {erased.subscriptions}."
        )


@click.group()
def keys() -> None:
    """Encryption keys."""


@keys.command()
def generate() -> None:
    """Print a new key. It is stored nowhere."""
    click.echo(generate_key())


@keys.command()
def rotate() -> None:
    """Encrypt everything anew under the first key. Exits with 1 unless the others can then go."""
    from beacon.care import rotation

    beacon = configured()
    result = rotation.rotate(beacon.database, beacon.payloads.keyring)
    for table, count in result.rewritten.items():
        click.echo(f"Re-encrypted {count:,} in {table}")
    for cause, count in result.unreadable.items():
        click.echo(f"Could not read {count:,} in {cause}")
    if not result.settled:
        raise click.ClickException(
            "keep the old keys: values under them are locked, or still being written. "
            "Put the new key first in every process, and run this again"
        )
    if result.unreadable:
        raise click.ClickException(
            "what could not be read is unchanged, and the rest is under the first key. "
            "Add any missing key to encryption-keys, and run this again"
        )
    click.echo(
        f"Everything is under the first key ({beacon.payloads.keyring.key_id.hex()}). "
        "If every process had it first before this run, the other keys can go."
    )


@click.command()
@click.option("--app", metavar="ROLE", help="Sends, broadcasts, cancels and reads statuses.")
@click.option("--web", metavar="ROLE", help="Takes receipts and shows the inbox. It may be the app's role.")
@click.option("--worker", metavar="ROLE", help="Runs workers, the dashboard and commands.")
def grants(app: str | None, web: str | None, worker: str | None) -> None:
    """Print the SQL that gives database roles the least they need."""
    from beacon.care import grants

    click.echo(grants.grants(app=app, web=web, worker=worker))
