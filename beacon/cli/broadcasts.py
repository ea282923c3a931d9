"""`beacon broadcast`."""

import click

from beacon.cli.common import (
    configured,
    json_option,
    limit_option,
    print_json,
    print_table,
    show,
)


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


@broadcast.command("list")
@limit_option(100)
@json_option
def list_broadcasts(limit: int, as_json: bool) -> None:
    """List those that have begun, the latest first."""
    found = configured().admin.broadcasts(limit)
    rows = ((b.key, b.type, b.status, b.users, b.created_at, b.reason) for b in found)
    show(found, as_json, ("Key", "Type", "Status", "Users", "Created", "Reason"), rows, "No broadcasts.")
