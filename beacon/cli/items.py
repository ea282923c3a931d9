"""`beacon items`."""

from functools import partial
from pathlib import Path

import click

from beacon.cli.common import configured, json_option, print_json, print_table, server_options
from beacon.cli.ingest import ingest
from beacon.client import Beacon


@click.group()
def items() -> None:
    """Items and their attributes, which come from CSV files."""


items.add_command(ingest)


@items.command()
@click.argument("id")
@json_option
def get(id: str, as_json: bool) -> None:
    """Show an item's attributes. Exits with 1 if it is unknown."""
    attributes = configured().items.get(id)
    if attributes is None:
        raise _unknown(id)
    if as_json:
        print_json(attributes)
    else:
        print_table(("Attribute", "Value"), attributes.items())


@items.command()
@click.argument("id")
@click.option("--subscription", help="Only the one with this id.")
@click.option("--user", help="Only this user's.")
@click.option("--notifier", help="Only this notifier's.")
@click.option("--limit", type=click.IntRange(1), default=1000, show_default=True, help="How many to examine.")
@json_option
def explain(
    id: str, subscription: str | None, user: str | None, notifier: str | None, limit: int, as_json: bool
) -> None:
    """Say why each subscription does or doesn't hold on an item, the nearest to holding first."""
    found = configured().items.explain(
        id, subscription=subscription, user_id=user, notifier=notifier, limit=limit
    )
    if found is None:
        raise _unknown(id)
    if len(found) == limit:
        click.echo(
            "There may be more: raise --limit, or give --subscription, --user or --notifier.", err=True
        )
    if as_json:
        print_json(found)
        return
    rows = (
        (
            each.subscription.id,
            each.subscription.notifier,
            each.subscription.user_id,
            "yes" if each.holds else "no",
            "; ".join(finding.reason for finding in each.findings),
        )
        for each in found
    )
    print_table(("Subscription", "Notifier", "User", "Holds", "Why"), rows, empty="No subscription applies.")


@items.command()
@server_options(port=8080)
@click.pass_obj
def serve(config: Path | None, host: str, port: int, workers: int) -> None:
    """Serve GET /ID as JSON, to anyone who can reach the port."""
    from beacon import serving

    configured()  # A wrong config stops the command here, rather than each worker in turn.
    serving.serve(partial(create_server, config), host=host, port=port, workers=workers, rsgi=True)


def create_server(config: Path | None) -> object:
    from beacon.watch.item_server import ItemServer

    return ItemServer(Beacon.from_config(config).items)


def _unknown(id: str) -> click.ClickException:
    return click.ClickException(f"no item has the id {id!r}")
