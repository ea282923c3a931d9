"""`beacon subscriptions`."""

from pathlib import Path

import click

from beacon.cli.common import configured, json_option, print_json, print_table


@click.group()
def subscriptions() -> None:
    """Who is told when an item changes."""


@subscriptions.command()
@click.argument("file", type=Path)
@click.option("--source", help="The name to remember them under, if the file may move. Default: its path.")
@json_option
def apply(file: Path, source: str | None, as_json: bool) -> None:
    """Make a HOCON, YAML or JSON file's subscriptions current. Those from anywhere else stay."""
    tally = configured().subscriptions.apply(file, source=source)
    if as_json:
        print_json(tally)
    else:
        click.echo(
            f"{tally.added} added, {tally.changed} changed, {tally.removed} removed, {tally.unchanged} unchanged."
        )


@subscriptions.command("list")
@click.option("--user", help="Only this user's.")
@click.option("--notifier", help="Only this notifier's.")
@click.option("--item", help="Only those that name this item.")
@click.option("--limit", type=click.IntRange(1), help="Default: 1000 in a table, and all in JSON.")
@json_option
def list_subscriptions(
    user: str | None, notifier: str | None, item: str | None, limit: int | None, as_json: bool
) -> None:
    """List them, in order of id."""
    limit = limit or (None if as_json else 1000)
    found = configured().subscriptions.list(user_id=user, notifier=notifier, item=item, limit=limit)
    if as_json:
        print_json(found)
    else:
        rows = []
        for each in found:
            filters = " and ".join(
                f"{part.name} ({part.type}) {part.operator} {part.value or ''}".rstrip()
                for part in each.filters
            )
            when = f"{filters}, on becoming true" if each.becomes_true else filters
            rows.append((each.id, each.notifier, each.user_id, each.item, when))
        print_table(("Id", "Notifier", "User", "Item", "When"), rows, empty="No subscriptions.")
    if len(found) == limit:
        click.echo("There may be more: raise --limit.", err=True)


@subscriptions.command()
@click.argument("ids", nargs=-1, required=True)
def remove(ids: tuple[str, ...]) -> None:
    """Remove them by id. If any is unknown, none is removed."""
    beacon = configured()
    with beacon.database.transaction() as transaction:
        for id in set(ids):
            if not beacon.subscriptions.remove(transaction.connection, id):
                raise click.ClickException(f"no subscription has the id {id!r}")
    click.echo(f"Removed {len(set(ids))}.")
