"""What the subcommands share: options, the configured Beacon, and output as a table or as JSON."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, TypeVar

import click
from msgspec import DecodeError, json

from beacon.client import Beacon

Command = TypeVar("Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def server_options(*, port: int) -> Callable[[Command], Command]:
    """--host, --port and --workers. Every server binds to loopback unless told otherwise."""
    hosts = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
    ports = click.option("--port", type=click.IntRange(1, 65535), default=port, show_default=True)
    workers = click.option(
        "--workers", type=click.IntRange(1), default=1, show_default=True, help="How many processes."
    )
    return lambda command: hosts(ports(workers(command)))


def _context(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, object]:
    context: dict[str, object] = {}
    for value in values:
        if value.lstrip().startswith("{"):
            try:
                context |= json.Decoder(dict, float_hook=Decimal).decode(value)
            except DecodeError as error:
                raise click.BadParameter(str(error)) from None
        elif "=" in value:
            name, _equals, text = value.partition("=")
            context[name] = text
        else:
            raise click.BadParameter("write NAME=VALUE, or a JSON object")
    return context


context_option = click.option(
    "--context", multiple=True, callback=_context, help="NAME=VALUE or a JSON object; repeatable."
)


def limit_option(default: int) -> Callable[[Command], Command]:
    return click.option("--limit", type=click.IntRange(1, 10**9), default=default, show_default=True)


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


def show(
    found: object, as_json: bool, header: Sequence[str], rows: Iterable[Sequence[object]], empty: str
) -> None:
    if as_json:
        print_json(found)
    else:
        print_table(header, rows, empty=empty)


def unknown_key(key: str) -> click.ClickException:
    return click.ClickException(f"no notification has the key {key!r}")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    return "-" if value is None else "".join(char if char.isprintable() else " " for char in str(value))
