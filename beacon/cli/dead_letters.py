"""`beacon dlq`."""

from collections.abc import Callable
from typing import Any

import click

from beacon.cli.common import Command, configured, json_option, limit_option, print_json, show


@click.group()
def dlq() -> None:
    """Dead letters: deliveries that failed for good."""


@dlq.command("list")
@click.option("--reason", help="Those of one group.")
@limit_option(1000)
@json_option
def list_dead_letters(reason: str | None, limit: int, as_json: bool) -> None:
    """List them, the latest first."""
    letters = configured().admin.dead_letters(reason=reason, limit=limit)
    rows = ((d.id, d.key, d.type, d.user_id, d.channel, d.failed_at, d.reason) for d in letters)
    show(
        letters,
        as_json,
        ("Id", "Key", "Type", "User", "Channel", "Failed", "Reason"),
        rows,
        "No dead letters.",
    )
    if len(letters) == limit:
        click.echo("There may be more: raise --limit.", err=True)


@dlq.command()
@json_option
def groups(as_json: bool) -> None:
    """Count the latest by reason."""
    found = configured().admin.dead_letter_groups()
    rows = ((f"{g.count:,}{'+' * g.partial}", g.latest, g.reason) for g in found)
    show(found, as_json, ("Count", "Latest", "Reason"), rows, "No dead letters.")


def _choosing(command: Command) -> Command:
    for option in (
        json_option,
        click.option("--all", "all", is_flag=True, help="Every one."),
        click.option("--reason", help="Those with exactly this reason."),
        click.option("--key", help="Those of one notification."),
        click.argument("ids", nargs=-1, type=click.IntRange(0, 2**63 - 1)),
    ):
        command = option(command)
    return command


@dlq.command()
@_choosing
def replay(as_json: bool, **choice: Any) -> None:
    """Try them again. Users are resolved afresh. Exits with 1 if none matches."""
    _change("replayed", configured().admin.replay, choice, as_json)


@dlq.command()
@_choosing
def discard(as_json: bool, **choice: Any) -> None:
    """Give them up for good. They stay FAILED. Exits with 1 if none matches."""
    _change("discarded", configured().admin.discard, choice, as_json)


def _change(done: str, action: Callable[..., int], choice: dict[str, Any], as_json: bool) -> None:
    if not any(choice.values()):
        raise click.UsageError("give ids, --key, --reason or --all")
    count = action(**choice)
    if not count and not choice["all"]:
        raise click.ClickException("no such dead letter")
    if as_json:
        print_json({done: count})
    else:
        click.echo(f"{done.capitalize()} {count}.")
