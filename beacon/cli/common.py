"""What the subcommands share: the configured Beacon, and output as a table or as JSON."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import click
from msgspec import json

from beacon.client import Beacon

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def server_options(*, port: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """--host, --port and --workers. Every server binds to loopback unless told otherwise."""
    hosts = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
    ports = click.option("--port", type=click.IntRange(1, 65535), default=port, show_default=True)
    workers = click.option(
        "--workers", type=click.IntRange(1), default=1, show_default=True, help="How many processes."
    )
    return lambda command: hosts(ports(workers(command)))


def configured() -> Beacon:
    context = click.get_current_context()
    beacon = Beacon.from_config(context.obj)
    context.call_on_close(beacon.close)
    return beacon


def print_json(value: object) -> None:
    click.echo(json.format(json.encode(value)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))  # as Text, so brackets aren't markup
    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    console.print(table if table.row_count else Text(empty))


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    return "-" if value is None else "".join(char if char.isprintable() else " " for char in str(value))
